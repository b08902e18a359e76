#pragma once

#include <tutti/detail/language.hpp>

#include <concepts>
#include <source_location>
#include <string_view>

namespace tutti {

/// The place in the program that makes a call, which errors, warnings and traces cite. It is the last argument of each
/// operation, and by default the line of the call.
class Where {
public:
    constexpr Where() noexcept = default;
    constexpr Where(std::source_location location) noexcept
        : location_(location) {}  // NOLINT(google-explicit-constructor)

    /// For a caller in another language: `"train.py:88"`. The operation copies the first 256 bytes of `text`.
    template <std::convertible_to<std::string_view> Text>
    constexpr Where(const Text& text) noexcept : text_(text) {}  // NOLINT(google-explicit-constructor)

    /// Empty unless the place was given as text.
    constexpr std::string_view text() const noexcept { return text_; }
    constexpr const std::source_location& location() const noexcept { return location_; }

private:
    std::source_location location_;
    std::string_view text_;
};

}  // namespace tutti
