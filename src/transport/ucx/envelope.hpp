// The header of an active message.
#pragma once

#include "transport/ucx/ucx_transport.hpp"

#include <array>
#include <cstdint>

namespace tutti::detail::ucx {

inline constexpr unsigned active_message_id = 0;

enum class Kind : std::uint32_t {
    frame,
    flush,    ///< Asks for a receipt. It is numbered with the frames, and so comes after them.
    receipt,  ///< Has no number of its own: `sequence` is how many numbered messages the peer has taken.
};

/// The header of every message that is not encrypted.
struct Envelope {
    FrameHeader header;
    std::uint64_t sequence;  ///< Counts from 0 for each pair of ranks, since UCX's protocols may overtake one another.
    Kind kind;
    std::int32_t source;
    FrameProof proof;
};

/// The header of every encrypted message. On the network, what precedes `envelope.source` is encrypted.
struct EncryptedEnvelope {
    using Tag = std::array<unsigned char, 16>;

    Envelope envelope;

    /// Counts all messages from one rank to another, receipts too. So a message that the network drops holds up the
    /// answers to pings, and the receiver finds out.
    std::uint64_t number = 0;
    Tag envelope_tag{};
    Tag payload_tag{};
};

/// The `number` of a receipt for nothing, which only tests whether UCX takes a message. It never differs, so it may be
/// sent again and again, or not at all.
inline constexpr std::uint64_t probe_number = ~std::uint64_t{0};

/// Compares both halves at once, so that the time tells nothing about either.
inline bool is_same_proof(const FrameProof& one, const FrameProof& other) noexcept {
    return ((one[0] ^ other[0]) | (one[1] ^ other[1])) == 0;
}

}  // namespace tutti::detail::ucx
