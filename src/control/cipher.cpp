#include "control/cipher.hpp"

#include <tutti/error.hpp>

#include <sodium.h>

#include <boost/endian/conversion.hpp>

#include <algorithm>
#include <utility>

#include "control/sodium.hpp"

namespace tutti::detail {

namespace {

constexpr std::size_t record_header_size = 2;
constexpr std::size_t record_overhead = record_header_size + crypto_aead_chacha20poly1305_ietf_ABYTES;

auto nonce_for(std::uint64_t record) {
    std::array<unsigned char, crypto_aead_chacha20poly1305_ietf_NPUBBYTES> nonce{};
    boost::endian::store_little_u64(nonce.data(), record);
    return nonce;
}

/// Lengthens `text`, and returns where the new bytes begin.
unsigned char* extend(std::string& text, std::size_t count) {
    text.resize(text.size() + count);
    return reinterpret_cast<unsigned char*>(text.data() + text.size() - count);
}

Cipher::Role counterpart_of(Cipher::Role role) {
    using enum Cipher::Role;
    if (role == launcher) return launcher;
    return role == rank ? coordinator : rank;
}

[[noreturn]] void throw_forged() {
    throw Error(Errc::system, "received bytes that the other end did not send: the network alters the job's traffic");
}

}  // namespace

Cipher::Cipher(std::string_view key, Role role) : role_(role), job_key_(digest_of<Key>(key)) {
    ::crypto_kx_keypair(public_key_.data(), private_key_.data());
}

void Cipher::encrypt(std::string_view text) {
    if (!is_ready_) {
        send_public_key();
        withheld_ += text;
        return;
    }
    while (!text.empty()) {
        const std::size_t size = std::min(text.size(), largest_record);
        unsigned char* const record = extend(output_, record_overhead + size);
        boost::endian::store_little_u16(record, static_cast<std::uint16_t>(size));
        ::crypto_aead_chacha20poly1305_ietf_encrypt(record + record_header_size, nullptr, bytes_of(text), size, nullptr,
                                                    0, nullptr, nonce_for(outgoing_.records++).data(),
                                                    outgoing_.key.data());
        text.remove_prefix(size);
    }
}

std::string Cipher::decrypt(std::string_view bytes) {
    std::string_view rest = input_.append(bytes);
    if (!is_ready_) {
        if (rest.size() < public_key_.size()) return {};
        derive_keys(rest.substr(0, public_key_.size()));
        rest.remove_prefix(public_key_.size());
        send_public_key();
        encrypt(std::exchange(withheld_, {}));
    }
    std::string text;
    while (rest.size() >= record_overhead) {
        const std::size_t size = boost::endian::load_little_u16(bytes_of(rest));
        if (rest.size() < record_overhead + size) break;
        const std::string_view body = rest.substr(record_header_size, record_overhead + size - record_header_size);
        if (::crypto_aead_chacha20poly1305_ietf_decrypt(extend(text, size), nullptr, nullptr, bytes_of(body),
                                                        body.size(), nullptr, 0, nonce_for(incoming_.records).data(),
                                                        incoming_.key.data()) != 0) {
            throw_forged();
        }
        ++incoming_.records;
        rest.remove_prefix(record_overhead + size);
    }
    input_.erase(0, input_.size() - rest.size());
    return text;
}

void Cipher::send_public_key() {
    if (!std::exchange(has_sent_public_key_, true)) output_.append(public_key_.begin(), public_key_.end());
}

void Cipher::derive_keys(std::string_view other_public_key) {
    Key other{};
    std::ranges::copy(other_public_key, other.begin());
    Key shared{};
    // With its own public key back, a launcher would accept its own records.
    if (other == public_key_ || ::crypto_scalarmult(shared.data(), private_key_.data(), other.data()) != 0)
        throw_forged();
    const auto key_for = [&](Role role, const Key& sender, const Key& receiver) {
        std::string text(1, static_cast<char>(role));
        for (const Key& part : {job_key_, shared, sender, receiver}) text.append(part.begin(), part.end());
        return digest_of<Key>(text);
    };
    outgoing_.key = key_for(role_, public_key_, other);
    incoming_.key = key_for(counterpart_of(role_), other, public_key_);
    ::sodium_memzero(private_key_.data(), private_key_.size());
    is_ready_ = true;
}

}  // namespace tutti::detail
