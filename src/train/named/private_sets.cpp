#include "train/named/private_sets.hpp"

#include <cstddef>
#include <span>

namespace tutti::detail::named {

namespace {

/// A set is aborted by an exception that destroys an unfinished future, and this receive never finishes. Returns the
/// error of a set that has failed already, which then counts as seen.
std::optional<Error> abort_set(const ProcessSet& set, std::string_view reason) {
    struct Unwinding {};
    try {
        Future<> never = set.receive(std::span<std::byte>(), set.rank(), {.name = reason});
        if (never.ready()) never.get();
        throw Unwinding{};
    } catch (const Error& error) {
        return error;
    } catch (const Unwinding&) {
        return std::nullopt;
    }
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
