#include "bootstrap/key.hpp"

#include <tutti/error.hpp>

#include <sodium.h>

#include <array>
#include <cstdlib>

#include "base/text.hpp"

namespace tutti::detail {

namespace {

using Bits = std::array<unsigned char, 16>;

void start_sodium() {
    if (::sodium_init() < 0) throw Error(Errc::system, "cannot start libsodium");
}

const unsigned char* bytes_of(std::string_view text) { return reinterpret_cast<const unsigned char*>(text.data()); }

template <class Digest>
Digest digest_of(std::string_view text) {
    start_sodium();
    Digest digest{};
    ::crypto_generichash(digest.data(), digest.size(), bytes_of(text), text.size(), nullptr, 0);
    return digest;
}

std::string digits_of(std::span<const unsigned char> bytes) { return fmt::format("{:02x}", fmt::join(bytes, "")); }

}  // namespace

std::string random_key() {
    start_sodium();
    Bits bits{};
    ::randombytes_buf(bits.data(), bits.size());
    return digits_of(bits);
}

std::string given_key() {
    const char* const key = std::getenv(key_variable);
    return key == nullptr ? "" : key;
}

std::string fingerprint(std::string_view text) { return digits_of(digest_of<Bits>(text)); }

std::string Handshake::proof(Prover prover) const {
    const auto secret = digest_of<std::array<unsigned char, crypto_auth_KEYBYTES>>(key);
    const std::string text = fmt::format("{} {} {}{}", static_cast<char>(prover), coordinator_challenge.size(),
                                         coordinator_challenge, rank_challenge);
    std::array<unsigned char, crypto_auth_BYTES> tag{};
    ::crypto_auth(tag.data(), bytes_of(text), text.size(), secret.data());
    return digits_of(tag);
}

bool Handshake::is_proof(Prover prover, std::string_view shown) const {
    const std::string expected = proof(prover);
    return shown.size() == expected.size() && ::sodium_memcmp(shown.data(), expected.data(), expected.size()) == 0;
}

}  // namespace tutti::detail
