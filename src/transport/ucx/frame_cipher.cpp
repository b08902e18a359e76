#include "transport/ucx/frame_cipher.hpp"

#include <tutti/error.hpp>

#include <sodium.h>

#include <algorithm>
#include <array>
#include <cstring>
#include <type_traits>
#include <utility>

namespace tutti::detail::ucx {
namespace {

static_assert(std::has_unique_object_representations_v<EncryptedEnvelope>, "no tag would cover padding");
static_assert(sizeof(FrameKey) == crypto_aead_chacha20poly1305_ietf_KEYBYTES);
static_assert(sizeof(EncryptedEnvelope::Tag) == crypto_aead_chacha20poly1305_ietf_ABYTES);

constexpr std::size_t encrypted_envelope_bytes = offsetof(Envelope, source);

enum class MessagePart : unsigned char { envelope, payload };

auto nonce_for(std::uint64_t number, MessagePart part) noexcept {
    std::array<unsigned char, crypto_aead_chacha20poly1305_ietf_NPUBBYTES> nonce{};
    std::memcpy(nonce.data(), &number, sizeof number);
    nonce.back() = static_cast<unsigned char>(part);
    return nonce;
}

unsigned char* octets(void* bytes) noexcept { return static_cast<unsigned char*>(bytes); }
const unsigned char* octets(const void* bytes) noexcept { return static_cast<const unsigned char*>(bytes); }

/// What the envelope's tag covers besides the encrypted bytes. The key stands for the source and the proof.
struct AssociatedData {
    std::uint64_t payload_size;
    EncryptedEnvelope::Tag payload_tag;
};

}  // namespace

FrameCipher::FrameCipher(int rank, int size, std::size_t max_payload, const ProofSource& proof_for,
                         const KeySource& key_for)
    : rank_(rank), plaintext_(max_payload) {
    if (::sodium_init() < 0) throw Error(Errc::system, "cannot start libsodium");
    pairs_.reserve(size);
    for (int peer = 0; peer < size; ++peer)
        pairs_.push_back({{proof_for(rank, peer), key_for(rank, peer)}, {proof_for(peer, rank), key_for(peer, rank)}});
}

FrameCipher::~FrameCipher() { ::sodium_memzero(pairs_.data(), std::span(pairs_).size_bytes()); }

EncryptedEnvelope FrameCipher::encrypt(int peer, const Envelope& envelope, std::span<const std::byte> payload,
                                       std::byte* to) noexcept {
    Pair& pair = pairs_[peer];
    EncryptedEnvelope message{envelope, pair.encrypted++};
    if (!payload.empty()) {
        ::crypto_aead_chacha20poly1305_ietf_encrypt_detached(
            octets(to), message.payload_tag.data(), nullptr, octets(payload.data()), payload.size(), nullptr, 0,
            nullptr, nonce_for(message.number, MessagePart::payload).data(), pair.outgoing.key.data());
    }
    encrypt_envelope(peer, message, payload.size());
    return message;
}

EncryptedEnvelope FrameCipher::probe(int peer) const noexcept {
    EncryptedEnvelope message{{{}, 0, Kind::receipt, rank_, pairs_[peer].outgoing.proof}, probe_number};
    encrypt_envelope(peer, message, 0);
    return message;
}

void FrameCipher::encrypt_envelope(int peer, EncryptedEnvelope& message, std::size_t payload_size) const noexcept {
    const AssociatedData associated{payload_size, message.payload_tag};
    unsigned char* const text = octets(&message.envelope);
    ::crypto_aead_chacha20poly1305_ietf_encrypt_detached(
        text, message.envelope_tag.data(), nullptr, text, encrypted_envelope_bytes, octets(&associated),
        sizeof associated, nullptr, nonce_for(message.number, MessagePart::envelope).data(),
        pairs_[peer].outgoing.key.data());
}

bool FrameCipher::decrypt_envelope(int peer, EncryptedEnvelope& message, std::size_t payload_size) const noexcept {
    const AssociatedData associated{payload_size, message.payload_tag};
    unsigned char* const text = octets(&message.envelope);
    return ::crypto_aead_chacha20poly1305_ietf_decrypt_detached(
               text, nullptr, text, encrypted_envelope_bytes, message.envelope_tag.data(), octets(&associated),
               sizeof associated, nonce_for(message.number, MessagePart::envelope).data(),
               pairs_[peer].incoming.key.data()) == 0;
}

// A stranger must not be able to break a link, so a fault takes a proof or a tag that only the job can have made.
FrameCipher::Verdict FrameCipher::decrypt_envelope(std::span<const std::byte> header,
                                                   std::size_t payload_size) const noexcept {
    if (header.size() < sizeof(Envelope)) return {};
    EncryptedEnvelope message{};
    std::memcpy(octets(&message), header.data(), std::min(header.size(), sizeof message));
    const FrameProof proof = message.envelope.proof;
    const int source = message.envelope.source;
    if (header.size() == sizeof message && source >= 0 && std::cmp_less(source, pairs_.size()) &&
        decrypt_envelope(source, message, payload_size)) {
        if (!is_same_proof(proof, pairs_[source].incoming.proof)) return {source, frame_was_altered};
        return {source, {}, message};
    }
    for (int peer = 0; peer < std::ssize(pairs_); ++peer) {
        if (is_same_proof(proof, pairs_[peer].incoming.proof))
            return {peer, header.size() == sizeof(Envelope) ? frame_is_unencrypted : frame_was_altered};
        if (is_same_proof(proof, pairs_[peer].outgoing.proof)) return {peer, frame_was_reflected};
    }
    return {};
}

std::optional<std::span<const std::byte>> FrameCipher::decrypt_payload(const EncryptedEnvelope& decrypted,
                                                                       std::span<const std::byte> payload) noexcept {
    if (payload.empty()) return payload;
    if (payload.size() > plaintext_.size() ||
        ::crypto_aead_chacha20poly1305_ietf_decrypt_detached(
            octets(plaintext_.data()), nullptr, octets(payload.data()), payload.size(), decrypted.payload_tag.data(),
            nullptr, 0, nonce_for(decrypted.number, MessagePart::payload).data(),
            pairs_[decrypted.envelope.source].incoming.key.data()) != 0)
        return std::nullopt;
    return std::span(plaintext_).first(payload.size());
}

}  // namespace tutti::detail::ucx
