#pragma once

#include <tutti/process_set.hpp>

#include <algorithm>
#include <cstddef>

namespace tutti::train::detail {

/// How one parameter's elements are divided among the members: in whole pieces, and in the order of the ranks.
struct Division {
    Share share_of(int rank) const noexcept { return {start_of(rank), start_of(rank + 1) - start_of(rank)}; }

    /// For the next parameter, so that the members take turns with the pieces that are left over.
    std::size_t next_turn() const noexcept { return (turn + pieces()) % members; }

    std::size_t count;
    std::size_t piece_length;
    std::size_t members;
    std::size_t turn;  ///< The first rank that gets a piece more than the others.

private:
    std::size_t pieces() const noexcept { return (count + piece_length - 1) / piece_length; }

    std::size_t start_of(int rank) const noexcept {
        const auto before = static_cast<std::size_t>(rank);
        const std::size_t end = turn + pieces() % members;  // of the ranks with a piece more, which wrap around
        const std::size_t extra = std::clamp(before, turn, end) - turn + std::min(before, end - std::min(end, members));
        return std::min(count, (before * (pieces() / members) + extra) * piece_length);
    }
};

}  // namespace tutti::train::detail
