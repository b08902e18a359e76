#pragma once

#include <tutti/detail/language.hpp>

#include <cstddef>
#include <cstdint>

namespace tutti {

/// In place of a rank, makes a receive take a message from whichever member sends one. It is not -1, so that a missing
/// neighbour cannot pass for it.
inline constexpr int any_rank = INT32_MIN;

/// What `receive_up_to` has received.
struct Received {
    int from;           ///< The sender's rank in the set.
    std::size_t count;  ///< The elements at the start of the buffer that hold the message; rows, if it has a shape.
};

}  // namespace tutti
