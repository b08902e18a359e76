// How each collective's buffers are described to the executor. Counts and blocks are in elements.
#pragma once

#include <cstddef>

#include "collectives/engine/membership.hpp"
#include "collectives/engine/arguments.hpp"

namespace tutti::detail {

/// A pass's memory. A buffer that this rank has no use for may be null.
struct Memory {
    const void* input = nullptr;
    const void* output = nullptr;  ///< Writable.
    std::size_t element_size = 1;
};

/// For barrier, broadcast (whose data is the output), allreduce and reduce.
inline Pass whole_pass(Collective collective, const Memory& memory, std::size_t count, int root = 0) noexcept {
    const auto bytes = [](const void* data) { return static_cast<std::byte*>(const_cast<void*>(data)); };
    Pass pass;  // not from a list of initializers, which GCC begins with a slow `rep stos`
    pass.collective = collective;
    pass.root = root;
    pass.in_place = memory.input == memory.output && memory.input != nullptr;
    pass.count = count;
    pass.element_size = pass.partial_size = memory.element_size;
    pass.input.data = bytes(memory.input);
    pass.output.data = bytes(memory.output);
    return pass;
}

/// For allgather and gather, whose input is this rank's block; reduce_scatter and scatter, whose output is; and an
/// alltoall with equal blocks.
inline Pass block_pass(Collective collective, const Memory& memory, const Blocks& blocks, const Membership& membership,
                       int root = 0) noexcept {
    Pass pass = whole_pass(collective, memory, blocks.longest(membership.size()), root);
    pass.in_blocks = true;
    pass.input.blocks = pass.output.blocks = blocks;
    if (collective == Collective::alltoall) return pass;
    const bool gathers = collective == Collective::allgather || collective == Collective::gather;
    Pass::Side& own = gathers ? pass.input : pass.output;
    const Pass::Side& whole = gathers ? pass.output : pass.input;
    own.origin = blocks.offset(membership.rank);
    pass.in_place = whole.data != nullptr && own.data == whole.data + own.origin * memory.element_size;
    return pass;
}

/// The buffers do not overlap.
inline Pass ragged_alltoall_pass(const Memory& memory, const Blocks& sent, const Blocks& received, int size) noexcept {
    Pass pass = whole_pass(Collective::alltoall, memory, std::max(sent.longest(size), received.longest(size)));
    pass.in_blocks = true;
    pass.in_place = false;
    pass.input.blocks = sent;
    pass.output.blocks = received;
    return pass;
}

/// `pass`, with the arithmetic that it needs.
inline Pass reducing(Pass pass, const Reduction& reduction) noexcept {
    pass.use(reduction);
    return pass;
}

}  // namespace tutti::detail
