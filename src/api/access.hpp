#pragma once

#include <tutti/process_set.hpp>

namespace tutti::detail {

/// The library's way into the public types.
struct Access {
    static Completion* completion_of(const Future<>& future) noexcept { return future.completion_; }
    static SetHandle& handle_of(const ProcessSet& set) noexcept { return *set.handle_; }
};

}  // namespace tutti::detail
