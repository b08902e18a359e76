// How the members of a commit find out that copies which should be equal are not.
#pragma once

#include <tutti/process_set.hpp>
#include <tutti/task.hpp>

#include <cstddef>
#include <cstdint>
#include <span>
#include <utility>
#include <vector>

#include "train/checkpoint/tensor.hpp"

namespace tutti::train::detail {

/// Of one member's shared tensors.
class Digests {
public:
    using Tensor = tutti::detail::checkpoint::Tensor;

    /// One digest for each set of sharers, by that set's fingerprint, so that its size does not grow with the model.
    using Summary = std::vector<std::pair<std::uint64_t, std::uint64_t>>;

    /// Compares nothing.
    Digests() = default;

    /// `bytes` has a copy of each of `tensors`, which outlive it.
    Digests(std::span<const Tensor> tensors, std::span<const std::vector<std::byte>> bytes);

    Summary summary() const;

    /// Is given all members' summaries. If they differ it is a collective, which throws `Errc::mismatch` on all.
    Task<> compare(ProcessSet set, std::span<const Summary> summaries, std::int64_t step) const;

private:
    std::span<const Tensor> tensors_;
    Summary by_tensor_;  // all zeros for one that is not compared
};

}  // namespace tutti::train::detail
