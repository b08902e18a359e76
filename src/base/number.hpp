#pragma once

#include <charconv>
#include <memory>
#include <optional>
#include <string_view>

namespace tutti::detail {

/// The decimal number that is all of `text`.
template <class T>
std::optional<T> number_in(std::string_view text) {
    T value{};
    const char* const end = std::to_address(text.end());
    const auto [rest, error] = std::from_chars(std::to_address(text.begin()), end, value);
    if (error != std::errc() || rest != end) return std::nullopt;
    return value;
}

}  // namespace tutti::detail
