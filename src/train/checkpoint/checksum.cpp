#include "train/checkpoint/checksum.hpp"

#include <tutti/error.hpp>

#include <fmt/ranges.h>

#include <array>

namespace tutti::detail::checkpoint {

constexpr std::size_t checksum_bytes = 32;

Checksum::Checksum() {
    if (::sodium_init() < 0) throw Error(Errc::system, "cannot start libsodium");
    ::crypto_generichash_blake2b_init(&state_, nullptr, 0, checksum_bytes);
}

void Checksum::add(std::span<const std::byte> bytes) noexcept {
    ::crypto_generichash_blake2b_update(&state_, reinterpret_cast<const unsigned char*>(bytes.data()), bytes.size());
}

std::string Checksum::finish() {
    std::array<unsigned char, checksum_bytes> digest{};
    ::crypto_generichash_blake2b_final(&state_, digest.data(), digest.size());
    return fmt::format("{:02x}", fmt::join(digest, ""));
}

std::string checksum_of(std::string_view text) {
    Checksum checksum;
    checksum.add(std::as_bytes(std::span(text)));
    return checksum.finish();
}

}  // namespace tutti::detail::checkpoint
