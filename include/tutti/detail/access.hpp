#pragma once

#include <tutti/detail/language.hpp>

#include <utility>

namespace tutti::detail {

/// tutti's own way into its public types.
struct Access {
    template <class T, class... Arguments>
    static T make(Arguments&&... arguments) {
        return T(std::forward<Arguments>(arguments)...);
    }

    static auto* completion_of(const auto& future) noexcept { return future.completion_; }
    static auto& operation_of(auto& future) noexcept { return future.operation(); }
    static auto& handle_of(const auto& set) noexcept { return *set.handle_; }
    static auto start(const auto& set, const auto& call) { return set.start(call); }
};

}  // namespace tutti::detail
