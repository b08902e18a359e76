#pragma once

#include <chrono>
#include <cstdint>
#include <string>

#include "base/text.hpp"
#include "control/messages.hpp"

namespace tutti::detail {

/// The finding that a rank has to be put out of the job. Unless it has `ended`, it may live on beyond a partition.
struct RankLoss {
    enum class Kind : std::uint8_t {
        ended,     ///< It will never act again.
        vanished,  ///< It seems to have ended, but may have given up on the observer instead.
        silent,
        cut_off,  ///< From other ranks. It still reaches the coordinator.
    };

    /// Its socket has closed, which `is_certain` to mean its end if it had no cause yet to close that.
    static RankLoss of_connection(int rank, bool is_certain) {
        return {rank, "ended without leaving the job", is_certain ? Kind::ended : Kind::vanished};
    }

    static RankLoss of_silence(int rank, std::chrono::milliseconds limit) {
        return {rank, "gave no sign of life for " + duration_text(limit), Kind::silent};
    }

    int rank = 0;
    std::string reason{};  ///< Follows "rank 3 ".
    Kind kind = Kind::ended;
};

/// What a rank is told when it has been put out of the job. `reason` follows "rank 3 ".
inline Refused expulsion(int rank, std::string_view reason) {
    return {{Errc::peer_lost, fmt::format("rank {} {}, and is out of the job", rank, reason), {rank}}};
}

}  // namespace tutti::detail
