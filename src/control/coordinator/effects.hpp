// What goes into the coordinator, and what comes out.
#pragma once

#include <chrono>
#include <cstdint>
#include <string>
#include <vector>

#include "control/messages.hpp"

namespace tutti::detail {

/// Names one connection, and never another.
using ClientId = std::uint64_t;

/// Counted from any fixed moment.
using CoordinatorTime = std::chrono::nanoseconds;

struct Delivery {
    std::vector<ClientId> clients{};  ///< Some may have disconnected since.
    Message message{};
};

/// A rank that was declared lost while its process may live on: it is silent, or cut off from others.
struct Eviction {
    int rank = 0;
    std::string reason{};
};

struct Effects {
    std::vector<Delivery> deliveries{};  ///< In order. `Refused` and `LeaveAck` are the last that a client gets.
    std::vector<Eviction> evictions{};
};

}  // namespace tutti::detail
