#include "control/key.hpp"

#include <sodium.h>

#include <array>
#include <bit>

#include "base/text.hpp"
#include "base/user_text.hpp"
#include "control/sodium.hpp"

namespace tutti::detail {

namespace {

using Bits = std::array<unsigned char, 16>;

std::string digits_of(std::span<const unsigned char> bytes) { return fmt::format("{:02x}", fmt::join(bytes, "")); }

}  // namespace

std::string random_key() {
    start_sodium();
    Bits bits{};
    ::randombytes_buf(bits.data(), bits.size());
    return digits_of(bits);
}

std::string given_key() { return variable_value(key_variable); }

std::string fingerprint(std::string_view text) { return digits_of(digest_of<Bits>(text)); }

std::array<std::uint64_t, 2> frame_proof(std::string_view frame_key, std::size_t rail, int from, int to) {
    const std::string text = fmt::format("{} {} {} {}", frame_key, rail, from, to);
    return std::bit_cast<std::array<std::uint64_t, 2>>(digest_of<Bits>(text));
}

std::array<unsigned char, 32> encryption_key(std::string_view job_key, std::string_view frame_key, std::size_t round,
                                             int from, int to) {
    const std::string text = fmt::format("encryption {} {} {} {} {}", frame_key, round, from, to, job_key);
    return digest_of<std::array<unsigned char, 32>>(text);
}

std::string Handshake::proof(Prover prover) const {
    const auto secret = digest_of<std::array<unsigned char, crypto_auth_KEYBYTES>>(key);
    const std::string text = fmt::format("{} {} {} {}{}{}", static_cast<char>(prover), job.size(),
                                         coordinator_challenge.size(), job, coordinator_challenge, rank_challenge);
    std::array<unsigned char, crypto_auth_BYTES> tag{};
    ::crypto_auth(tag.data(), bytes_of(text), text.size(), secret.data());
    return digits_of(tag);
}

bool Handshake::is_proof(Prover prover, std::string_view shown) const {
    const std::string expected = proof(prover);
    return shown.size() == expected.size() && ::sodium_memcmp(shown.data(), expected.data(), expected.size()) == 0;
}

}  // namespace tutti::detail
