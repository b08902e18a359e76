#pragma once

#include <tutti/process_set.hpp>

#include <algorithm>
#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "train/classifier/shared_classifier.hpp"
#include "train/trainer/division.hpp"
#include "train/trainer/sparse_rows.hpp"
#include "train/trainer/storage.hpp"

namespace tutti::train::detail {

class Bucket;
class Registry;

/// Members that share parameters.
struct SharerSet {
    /// How many of its members pass `test`, which is given their ranks in the trainer's set.
    template <class Test>
    int count(Test test) const {
        return static_cast<int>(std::ranges::count_if(ranks, test));
    }

    ProcessSet set;  ///< The trainer's own, with the strategy's options.
    std::vector<int> ranks;
};

/// A registered parameter.
struct ParameterEntry {
    bool has_master() const noexcept { return master_memory != nullptr; }

    /// Whether the program writes each pass's gradient to a buffer that is not the one in which it is combined.
    bool copies_gradient() const noexcept { return division || has_master(); }

    /// What the update reads, from the start on.
    Buffer combined_gradient() {
        if (sparse) return sparse->values();
        return division ? *share_gradient : *gradient;
    }

    void end_loan() {
        if (pass_gradient) pool->take_back(*std::exchange(pass_gradient, std::nullopt));
    }

    const Registry* owner;
    std::size_t index;
    std::string name;
    Buffer value;
    std::string group{};
    std::vector<int> sharers{};  ///< Ranks in the trainer's set. Empty if this member does not share it.
    std::optional<ProcessSet> given_set{};
    bool is_local = false;
    bool is_common = false;               ///< Dense, and shared by all members.
    bool is_reduced_in_backward = false;  ///< Its buckets come before those that wait for the step.
    std::unique_ptr<SharedClassifier> shard_of{};
    std::optional<SparseRows> sparse{};
    std::vector<std::pair<std::string, Buffer>> states{};

    // What the update changes: `value`, this member's share of it, or the master weights for one of those.
    Buffer weights = value;
    std::size_t offset = 0;
    std::optional<Division> division{};  ///< If it is sharded.
    std::shared_ptr<void> master_memory{};
    bool has_shown_share = false;

    /// The sum of this member's passes, in the type of `weights`: the user's, or from the start on the trainer's. A
    /// sharded parameter has one only if an accumulation is summed before it travels.
    std::optional<Buffer> gradient{};
    std::optional<Buffer> given_pass_gradient{};  ///< The user's, if `copies_gradient()`.

    // From the start on.
    bool is_started = false;
    const SharerSet* sharer_set = nullptr;
    std::uint64_t places = 0;                ///< As in `GradientStorage`.
    Bucket* bucket = nullptr;                ///< Null if its gradient stays here.
    std::shared_ptr<void> memory{};          ///< Of the gradient, if the trainer has allocated it.
    std::optional<Buffer> share_gradient{};  ///< If it is sharded.
    std::optional<Storage> residual{};       ///< What quantization has left out so far, on the host.
    BufferPool* pool = nullptr;              ///< Lends `pass_gradient`.

    // In a step.
    std::optional<BufferPool::Loan> pass_gradient{};  ///< Until it is reported.
    bool is_reported = false;                         ///< In this pass.
    bool holds_gradient = false;
    bool is_complete = false;  ///< Its gradient is complete.
    bool is_updating = false;
};

}  // namespace tutti::train::detail
