// Encrypts and authenticates the messages of one transport, with ChaCha20-Poly1305.
//
// Each direction between two ranks has its own key, and the nonce is the message's number. The envelope and the payload
// have a tag each, so that a receiver can trust an envelope before it holds the message or fetches the payload.
#pragma once

#include "transport/ucx/envelope.hpp"

#include <cstddef>
#include <cstdint>
#include <optional>
#include <span>
#include <string_view>
#include <vector>

namespace tutti::detail::ucx {

inline constexpr std::string_view frame_was_altered = "an encrypted frame was altered on the network";
inline constexpr std::string_view frame_was_replayed = "an encrypted frame was replayed on the network";
inline constexpr std::string_view frame_was_reflected = "an encrypted frame was reflected back to its sender";
inline constexpr std::string_view frame_is_unencrypted = "a frame came unencrypted, though the job encrypts them";

/// It does no input or output itself, and allocates only when it is made.
class FrameCipher {
public:
    /// What the header of an incoming message has turned out to be.
    struct Verdict {
        int peer = -1;             ///< Whose link it belongs to. -1 for a stranger's message.
        std::string_view fault{};  ///< Empty if the peer has sent it just so.
        EncryptedEnvelope decrypted{};
    };

    FrameCipher(int rank, int size, std::size_t max_payload, const ProofSource& proof_for, const KeySource& key_for);
    FrameCipher(const FrameCipher&) = delete;  // a copy would use each nonce again
    ~FrameCipher();

    /// Gives the message the next number for `peer`, and writes as many bytes as `payload` has to `to`.
    EncryptedEnvelope encrypt(int peer, const Envelope& envelope, std::span<const std::byte> payload,
                              std::byte* to) noexcept;

    /// The message that has `probe_number`.
    EncryptedEnvelope probe(int peer) const noexcept;

    /// `header` may be any bytes.
    Verdict decrypt_envelope(std::span<const std::byte> header, std::size_t payload_size) const noexcept;

    /// `decrypted` is from a verdict without a fault. Returns nothing if the payload was altered, and otherwise bytes
    /// that are valid until the next call.
    std::optional<std::span<const std::byte>> decrypt_payload(const EncryptedEnvelope& decrypted,
                                                              std::span<const std::byte> payload) noexcept;

private:
    struct Direction {
        FrameProof proof;
        FrameKey key;
    };

    struct Pair {
        Direction outgoing;
        Direction incoming;
        std::uint64_t encrypted = 0;
    };

    void encrypt_envelope(int peer, EncryptedEnvelope& message, std::size_t payload_size) const noexcept;
    bool decrypt_envelope(int peer, EncryptedEnvelope& message, std::size_t payload_size) const noexcept;

    int rank_;
    std::vector<Pair> pairs_;           // by peer
    std::vector<std::byte> plaintext_;  // in no buffer that a network device can read
};

}  // namespace tutti::detail::ucx
