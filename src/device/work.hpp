// A collective whose buffers may be on a device, and its translation for a collective library.
#pragma once

#include <tutti/detail/call.hpp>

#include <memory>
#include <vector>

#include "collectives/engine/membership.hpp"
#include "collectives/operations/multi_step.hpp"
#include "device/kernel_queue.hpp"

namespace tutti::detail::gpu {

/// One pair of buffers.
struct Part {
    bool reduces() const noexcept { return is_reduction(arguments.collective); }

    CollectiveArguments arguments;
    ElementType type;
};

struct Work {
    /// Takes what `prepare` made of `call`.
    Work(const Call& call, const Membership& membership, const CollectiveArguments& arguments,
         std::unique_ptr<MultiStepOperation> prepared);

    /// Whether a library that reduces `library_types` can do it.
    bool suits(std::uint32_t library_types) const noexcept {
        return is_plain_arithmetic && (types & ~library_types) == 0;
    }

    std::vector<Part> parts;

    /// For a group, it does all parts on the host. Otherwise it owns their offsets.
    std::unique_ptr<MultiStepOperation> steps;
    bool is_group = false;
    bool has_splits = false;  ///< It is a ragged alltoall, whose blocks only their two ends know.

    // These two are the same on all members.
    bool is_plain_arithmetic = true;  ///< A library's gives a result that is as good as the host's.
    std::uint32_t types = 0;          ///< A bit for each that it reduces.

    // The arithmetic as a library does it: a sum's average and scales are one factor.
    Op op = Op::sum;
    double factor = 1;
    bool has_prescale = false;
};

/// The kernel that does `work` among all members. None of its launches is empty.
Kernel kernel_for(const Work& work, const Membership& membership, std::span<std::byte> scratch);

/// Adds launches that do `part` with allreduce, reduce and broadcast alone, which can be cut anywhere. They may have a
/// factor. Not for gather, scatter or alltoall.
void add_divisible_launches(std::vector<Launch>& launches, const Work& work, const Part& part,
                            const Membership& membership);

}  // namespace tutti::detail::gpu
