// Runs real messengers through every order in which a few calls and their frames can happen, and compares each step
// with a plain model of what docs/messages.md promises.
#pragma once

#include <cstddef>
#include <cstdint>
#include <string>
#include <vector>

namespace tutti::detail::messaging {

inline constexpr std::size_t budget = 384;       ///< Three small messages spend it.
inline constexpr std::size_t frame_bytes = 256;  ///< The longest payload.

struct Action {
    enum class Type : std::uint8_t { send, receive, receive_up_to, withdraw, wait };

    Type type;
    int peer = 0;  ///< Or `any_peer`.
    int tag = 0;
    std::size_t size = 0;
    std::size_t target = 0;  ///< What `withdraw` or `wait` refers to: an index among the rank's actions.
};

struct Scenario {
    std::vector<std::vector<Action>> programs;  ///< By rank. They must be able to end.
    std::size_t room = 1;                       ///< For frames from one rank to another.
    bool has_offers = false;                    ///< The transport prefers cross-memory attach.
};

/// The first violation that it finds, with the events that lead to it. Empty if there is none.
std::string verify(const Scenario& scenario);

}  // namespace tutti::detail::messaging
