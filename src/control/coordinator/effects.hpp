// What goes into the coordinator, and what comes out.
#pragma once

#include <cstdint>
#include <vector>

#include "control/messages.hpp"
#include "control/rank_loss.hpp"

namespace tutti::detail {

/// Names one connection, and never another.
using ClientId = std::uint64_t;

struct Delivery {
    std::vector<ClientId> clients{};  ///< Some may have disconnected since.
    Message message{};
};

struct Effects {
    std::vector<Delivery> deliveries{};  ///< In order. `Refused` and `LeaveAck` are the last that a client gets.
    std::vector<RankLoss> evictions{};   ///< Ranks that were declared lost while their processes may live on.
    bool is_outvoted = false;  ///< It has lost its quorum, and the job may be going on under another coordinator.
};

}  // namespace tutti::detail
