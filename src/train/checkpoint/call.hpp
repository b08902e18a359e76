// How members come to one verdict without failing their set.
#pragma once

#include <tutti/process_set.hpp>
#include <tutti/task.hpp>

#include <cstdint>
#include <filesystem>
#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "train/checkpoint/provenance.hpp"
#include "train/checkpoint/tensor.hpp"

namespace tutti::detail::checkpoint {

/// One member's call of `save`, `load` or `restore`.
struct CheckpointCall {
    ProcessSet set;
    std::vector<Tensor> tensors;  ///< In the order of their names.
    std::string fault;            ///< What was wrong with a tensor that was added, if anything.
    std::filesystem::path folder;
    std::optional<std::int64_t> step;  ///< Of a save.
    std::shared_ptr<KnownCheckpoints> known;
    bool overwrites = false;
    bool is_in_memory = false;  ///< It is an elastic loop's `restore`, which has no folder.

    /// Throws an `Error` that names the call. `ranks` are ranks in the set, ascending.
    [[noreturn]] void fail(Errc code, const std::string& reason, std::vector<int> ranks) const;
};

/// Each member's descriptions. Index i is the same tensor in all of them.
using TensorTable = std::vector<std::vector<Description>>;

/// A collective. Throws on all members unless their requests fit together.
Task<TensorTable> gather_tensor_table(const CheckpointCall& call);

/// A collective. Runs `work` on a worker thread, and throws on all members if it threw on any.
Task<> offload_together(const CheckpointCall& call, std::function<void()> work);

/// The ranks in the order of their rows of the sharded tensor `index`.
std::vector<int> ranks_by_row(const TensorTable& table, std::size_t index);

}  // namespace tutti::detail::checkpoint
