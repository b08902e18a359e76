// A collective whose buffers may be on a device, and its translation for NCCL.
#pragma once

#include <tutti/detail/call.hpp>

#include <memory>
#include <vector>

#include "collectives/engine/membership.hpp"
#include "collectives/operations/multi_step.hpp"
#include "device/device.hpp"

namespace tutti::detail::gpu {

/// One pair of buffers.
struct Part {
    struct Side {
        std::size_t bytes = 0;  ///< Zero if this rank has no use for the buffer.
        bool on_device = false;

        bool is_on_host() const noexcept { return bytes > 0 && !on_device; }
    };

    Part(const CollectiveArguments& planned, const View& in, const View& out) noexcept;

    bool reduces() const noexcept { return is_reduction(arguments.collective); }
    bool has_list() const noexcept { return arguments.input.places != nullptr || arguments.output.places != nullptr; }

    CollectiveArguments arguments;
    ElementType type;
    Side input;
    Side output;
};

struct Work {
    /// Takes what `prepare` made of `call`.
    Work(const Call& call, const Membership& membership, const CollectiveArguments& arguments,
         std::unique_ptr<MultiStepOperation> prepared);

    std::vector<Part> parts;
    std::unique_ptr<MultiStepOperation>
        steps;  ///< For a group, it does all parts on the host. Else it owns their offsets.
    bool is_group = false;
    bool has_splits = false;  ///< It is a ragged alltoall, whose blocks only their two ends know.
    bool suits_nccl = true;   ///< The same on all members.

    /// Some member has a list, so an allgather or a reduce_scatter is a launch for each block.
    bool launches_each_block = false;

    // The arithmetic as NCCL does it: a sum's average and scales are one factor on its inputs.
    Op op = Op::sum;
    double factor = 1;
};

/// Whether `part` is NCCL's own allgather or reduce_scatter, which need all blocks in one buffer.
bool needs_long_buffer(const Work& work, const Part& part, const Membership& membership) noexcept;

/// Adds the launches that do `part` among all members. None is empty. An alltoall must not be in place.
void add_launches(std::vector<Launch>& launches, const Work& work, const Part& part, const Membership& membership);

/// The same with allreduce, reduce and broadcast alone, which can be cut anywhere. Not for gather, scatter or alltoall.
void add_divisible_launches(std::vector<Launch>& launches, const Work& work, const Part& part,
                            const Membership& membership);

}  // namespace tutti::detail::gpu
