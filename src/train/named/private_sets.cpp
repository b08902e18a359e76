#include "train/named/private_sets.hpp"

#include <cstddef>
#include <span>

namespace tutti::detail::named {

namespace {

/// Returns the error of a set that has failed already, which a receive reports at once.
std::optional<Error> abort_set(const ProcessSet& set, std::string_view reason) {
    Future<> never = set.receive(std::span<std::byte>(), set.rank());
    set.abort(reason);
    try {
        never.get();
    } catch (const Error& error) {
        return error;
    }
    return std::nullopt;
}

}  // namespace

std::optional<Error> PrivateSets::abort(std::string_view reason) const {
    std::optional<Error> cause;
    for (const ProcessSet* set : {&rounds, &hosts, &devices}) {
        const std::optional<Error> error = abort_set(*set, reason);
        if (!cause && error && error->code() != Errc::aborted) cause = error;
    }
    return cause;
}

}  // namespace tutti::detail::named
