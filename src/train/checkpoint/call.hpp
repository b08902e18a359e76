// The steps that `save`, `load` and an elastic `restore` have in common.
#pragma once

#include <tutti/process_set.hpp>
#include <tutti/task.hpp>

#include <cstdint>
#include <filesystem>
#include <functional>
#include <memory>
#include <mutex>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "train/checkpoint/background_save.hpp"
#include "train/checkpoint/file.hpp"
#include "train/checkpoint/tensor.hpp"
#include "train/common/agreement.hpp"

namespace tutti::detail::checkpoint {

/// The checkpoints that a run has loaded or begun to write, and so may replace. See `identity_of`.
/// Any thread may use it.
class KnownCheckpoints {
public:
    void insert(std::string identity);
    bool contains(const std::string& identity) const;

    /// Adds those that `other` knows.
    void merge(const KnownCheckpoints& other);

private:
    mutable std::mutex mutex_;
    std::set<std::string> identities_;
};

/// One member's call of `save`, `load` or `restore`.
struct CheckpointCall : train::detail::Agreement {
    std::vector<Tensor> tensors;  ///< In the order of their names.
    std::string problem;          ///< What is wrong with the folder's name or a tensor, if anything.
    std::shared_ptr<KnownCheckpoints> known;
    std::filesystem::path folder{};
    std::optional<std::int64_t> step{};  ///< Of a save.
    bool overwrites = false;
    const HostCopies* snapshot = nullptr;  ///< What a background save writes. It must not touch the tensors' memory.
};

/// Each first finishes `background`.
Task<> save(CheckpointCall call, std::shared_ptr<BackgroundSave> background);
Task<> save_in_background(CheckpointCall call, std::shared_ptr<BackgroundSave> background);
Task<std::optional<std::int64_t>> load(CheckpointCall call, std::shared_ptr<BackgroundSave> background);

/// Each member's descriptions. Index i is the same tensor in all of them.
using TensorTable = std::vector<std::vector<Description>>;

/// What this member tells the others of its call. It must be made on the caller's thread, whose streams it waits for.
/// If the call is in order, it runs `prepare`, whose error becomes part of the report.
train::detail::MemberReport report_on_call(const CheckpointCall& call, const std::function<void()>& prepare = {});

/// A collective. Throws on all members unless their calls fit together.
Task<TensorTable> gather_tensor_table(const CheckpointCall& call, train::detail::MemberReport report);

/// A collective. Runs `work`, and throws on all members if it threw on any.
Task<> run_together(const CheckpointCall& call, std::function<void()> work);

/// The ranks in the order of their rows of the sharded tensor `index`.
std::vector<int> ranks_by_row(const TensorTable& table, std::size_t index);

}  // namespace tutti::detail::checkpoint
