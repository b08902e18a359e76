// Where the chunks of a segment lie in an operation's buffers. Offsets and counts are in elements.
//
// A buffer is cut into segments in one of two ways. Where every rank has a block of its own in it, chunk c is block c,
// and a segment takes a slice of every block. Otherwise a segment is a stretch of the buffer, shared out evenly.
// A direct allreduce within a host is the exception: its buffer is shared out evenly into blocks.
//
//   blocks:     | 0 1 2 | 0 1 2 | 0 1 |      stretches:  | 0 0 0 | 1 1 1 | 2 2 |      (digits are segments)
#pragma once

#include <algorithm>
#include <cstddef>

#include "collectives/algorithms/schedule.hpp"

namespace tutti::detail {

/// A division into adjacent blocks.
struct Blocks {
    /// Shares out `count` items of `unit` elements. If they do not divide, the first blocks get one more.
    static Blocks even(std::size_t count, int blocks, std::size_t unit = 1) noexcept {
        if (blocks == 1) return {.each = count, .unit = unit};
        const auto divisor = static_cast<std::size_t>(blocks);
        return {.each = count / divisor, .longer = count % divisor, .unit = unit};
    }

    std::size_t offset(int block) const noexcept {
        const auto index = static_cast<std::size_t>(block);
        return offsets != nullptr ? offsets[index] : (index * each + std::min(index, longer)) * unit;
    }

    std::size_t count(int block) const noexcept { return offset(block + 1) - offset(block); }

    std::size_t longest(int blocks) const noexcept {
        std::size_t most = count(0);
        for (int block = 1; offsets != nullptr && block < blocks; ++block) most = std::max(most, count(block));
        return most;
    }

    friend bool operator==(const Blocks&, const Blocks&) = default;

    std::size_t each = 0;
    std::size_t longer = 0;
    std::size_t unit = 1;
    const std::size_t* offsets = nullptr;  ///< If set, where each block begins and the last one ends.
};

struct Extent {
    std::size_t offset = 0;
    std::size_t count = 0;
};

struct Layout {
    /// In the whole buffer. In a sliced layout, chunks are not adjacent, so `chunks` must be one.
    Extent extent(Chunks chunks) const noexcept {
        const std::size_t first = blocks.offset(chunks.first);
        const std::size_t count = blocks.offset(chunks.end()) - first;
        if (slice == 0) return {first + begin, count};
        const std::size_t skipped = std::min(begin, count);
        return {first + skipped, std::min(slice, count - skipped)};
    }

    /// In scratch memory, which holds the one segment only.
    std::size_t packed_offset(int chunk) const noexcept {
        return slice == 0 ? blocks.offset(chunk) : static_cast<std::size_t>(chunk) * slice;
    }

    Blocks blocks;
    std::size_t begin = 0;  ///< Of the stretch in the buffer, or of the slice in each block.
    std::size_t slice = 0;  ///< The most that the segment takes of each block. Zero if it takes all.
};

}  // namespace tutti::detail
