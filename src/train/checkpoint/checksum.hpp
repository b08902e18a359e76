#pragma once

#include <sodium.h>

#include <cstddef>
#include <span>
#include <string>
#include <string_view>

namespace tutti::detail::checkpoint {

/// BLAKE2b with 256 bits. It is over-aligned, so keep it out of coroutine frames.
class Checksum {
public:
    Checksum();

    void add(std::span<const std::byte> bytes) noexcept;

    /// 64 hexadecimal digits. Call it once.
    std::string finish();

private:
    crypto_generichash_blake2b_state state_{};
};

std::string checksum_of(std::string_view text);

}  // namespace tutti::detail::checkpoint
