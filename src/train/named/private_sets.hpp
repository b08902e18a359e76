#pragma once

#include <tutti/error.hpp>
#include <tutti/process_set.hpp>

#include <optional>
#include <string_view>

namespace tutti::detail::named {

/// The duplicates that named collectives run on.
struct PrivateSets {
    explicit PrivateSets(const ProcessSet& set)
        : rounds(set.duplicate({.lanes = 1})),
          hosts(rounds.duplicate({.lanes = set.lanes(), .reproducible = true})),
          devices(rounds.duplicate({.lanes = set.lanes()})) {}

    /// Fails all three on all members. Returns an error that one of them had already, unless that was an abort, which
    /// may be only another member's answer to the true cause.
    std::optional<Error> abort(std::string_view reason) const {
        std::optional<Error> cause;
        for (const ProcessSet* set : {&rounds, &hosts, &devices}) {
            set->abort(reason);
            const std::optional<Error> error = set->error();
            if (!cause && error && error->code() != Errc::aborted) cause = error;
        }
        return cause;
    }

    ProcessSet rounds;
    ProcessSet hosts;    ///< Its bits do not depend on fusion.
    ProcessSet devices;  ///< A vendor's library does not serve reproducible mode.
};

}  // namespace tutti::detail::named
