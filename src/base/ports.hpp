#pragma once

#include <cstdint>

namespace tutti::detail {

/// The TCP ports from `first` to `last`. The default lets the system choose any.
struct Ports {
    std::uint16_t first = 0;
    std::uint16_t last = 0;

    bool is_any() const noexcept { return first == 0; }
};

}  // namespace tutti::detail
