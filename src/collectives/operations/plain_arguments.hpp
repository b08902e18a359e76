// How each collective's buffers are described to the executor. Counts and blocks are in elements.
#pragma once

#include <cstddef>

#include "collectives/engine/arguments.hpp"
#include "collectives/engine/membership.hpp"

namespace tutti::detail {

/// A collective's memory. A buffer that this rank has no use for may be null.
struct Memory {
    const void* input = nullptr;
    const void* output = nullptr;  ///< Writable.
    std::size_t element_size = 1;
};

/// For barrier, broadcast (whose data is the output), allreduce and reduce.
inline CollectiveArguments whole_arguments(Collective collective, const Memory& memory, std::size_t count,
                                           int root = 0) noexcept {
    const auto bytes = [](const void* data) { return static_cast<std::byte*>(const_cast<void*>(data)); };
    CollectiveArguments arguments;  // not from a list of initializers, which GCC begins with a slow `rep stos`
    arguments.collective = collective;
    arguments.root = root;
    arguments.in_place = memory.input == memory.output && memory.input != nullptr;
    arguments.count = count;
    arguments.element_size = arguments.partial_size = memory.element_size;
    arguments.input.data = bytes(memory.input);
    arguments.output.data = bytes(memory.output);
    return arguments;
}

inline CollectiveArguments barrier_arguments() noexcept { return whole_arguments(Collective::barrier, {}, 0); }

/// For allgather and gather, whose input is this rank's block; reduce_scatter and scatter, whose output is; and an
/// alltoall with equal blocks.
inline CollectiveArguments block_arguments(Collective collective, const Memory& memory, const Blocks& blocks,
                                           const Membership& membership, int root = 0) noexcept {
    CollectiveArguments arguments = whole_arguments(collective, memory, blocks.longest(membership.size()), root);
    arguments.in_blocks = true;
    arguments.input.blocks = arguments.output.blocks = blocks;
    if (collective == Collective::alltoall) return arguments;
    const bool gathers = collective == Collective::allgather || collective == Collective::gather;
    CollectiveArguments::Side& own = gathers ? arguments.input : arguments.output;
    const CollectiveArguments::Side& whole = gathers ? arguments.output : arguments.input;
    own.origin = blocks.offset(membership.rank);
    arguments.in_place = whole.data != nullptr && own.data == whole.data + own.origin * memory.element_size;
    return arguments;
}

/// The buffers do not overlap.
inline CollectiveArguments ragged_alltoall_arguments(const Memory& memory, const Blocks& sent, const Blocks& received,
                                                     int size) noexcept {
    CollectiveArguments arguments =
        whole_arguments(Collective::alltoall, memory, std::max(sent.longest(size), received.longest(size)));
    arguments.in_blocks = true;
    arguments.in_place = false;
    arguments.input.blocks = sent;
    arguments.output.blocks = received;
    return arguments;
}

/// `arguments`, with the arithmetic that it needs.
inline CollectiveArguments reducing(CollectiveArguments arguments, const Reduction& reduction) noexcept {
    arguments.use(reduction);
    return arguments;
}

}  // namespace tutti::detail
