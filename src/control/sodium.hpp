// libsodium, for text.
#pragma once

#include <tutti/error.hpp>

#include <sodium.h>

#include <string_view>

namespace tutti::detail {

inline void start_sodium() {
    if (::sodium_init() < 0) throw Error(Errc::system, "cannot start libsodium");
}

inline const unsigned char* bytes_of(std::string_view text) {
    return reinterpret_cast<const unsigned char*>(text.data());
}

/// BLAKE2b, into an array of 16 to 64 bytes.
template <class Digest>
Digest digest_of(std::string_view text) {
    start_sodium();
    Digest digest{};
    ::crypto_generichash(digest.data(), digest.size(), bytes_of(text), text.size(), nullptr, 0);
    return digest;
}

}  // namespace tutti::detail
