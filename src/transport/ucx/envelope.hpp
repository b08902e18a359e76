// The header of every active message.
#pragma once

#include "transport/ucx/ucx_transport.hpp"

#include <cstdint>

namespace tutti::detail::ucx {

inline constexpr unsigned active_message_id = 0;

enum class Kind : std::uint32_t {
    frame,
    flush,    ///< Asks for a receipt. It is numbered with the frames, and so comes after them.
    receipt,  ///< Has no number of its own: `sequence` is how many numbered messages the peer has taken.
};

struct Envelope {
    FrameHeader header;
    std::uint64_t sequence;  ///< Counts from 0 for each pair of ranks, since UCX's protocols may overtake one another.
    std::int32_t source;
    Kind kind;
    FrameProof proof;
};

}  // namespace tutti::detail::ucx
