#pragma once

#include <cstddef>

#include "collectives/algorithms/algorithms.hpp"
#include "collectives/engine/layout.hpp"
#include "collectives/kernels/reduction.hpp"

namespace tutti::detail {

/// One collective over one pair of buffers: what the executor runs. Its arguments have been checked.
struct CollectiveArguments {
    struct Side {
        /// Where block `index` begins, in bytes from `data`.
        std::size_t place_of(int index, std::size_t element_bytes) const noexcept {
            return places != nullptr ? places[index] : (blocks.offset(index) - origin) * element_bytes;
        }

        std::byte* data = nullptr;  ///< Never written through, for the input.
        Blocks blocks{};            ///< If `in_blocks`.
        std::size_t origin = 0;     ///< The offset that `data` stands for, if it holds only this rank's block.

        /// If set, each block is a buffer of its own, and begins so many bytes after `data`. `blocks` then has
        /// `offsets`.
        const std::size_t* places = nullptr;
    };

    void use(const Reduction& arithmetic) noexcept {
        reduction = arithmetic;
        partial_size = arithmetic.partial_size();
    }

    /// Whether a block's length is known only to the two ends of its message, which then compare it.
    bool compares_lengths() const noexcept { return collective == Collective::alltoall || schedule != nullptr; }

    Collective collective = Collective::barrier;
    int root = 0;
    bool in_blocks = false;  ///< Every rank has a block of its own in the data.
    bool in_place = false;   ///< Where input and output have the same chunk, it is the same memory.
    std::size_t count = 0;   ///< Elements in the data, or in its longest block.
    std::size_t element_size = 1;
    std::size_t partial_size = 1;  ///< Of `reduction`, or else `element_size`.
    Side input;
    Side output;
    Reduction reduction;

    /// If set, it is followed in place of the chosen algorithm's. Each of its messages is one block, which goes
    /// straight to its receiver, and the blocks have `offsets`.
    const Schedule* schedule = nullptr;
};

}  // namespace tutti::detail
