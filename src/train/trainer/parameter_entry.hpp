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
#include "train/trainer/sparse_rows.hpp"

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
    const Registry* owner;
    std::size_t index;
    std::string name;
    Buffer value;
    std::string group{};
    std::vector<int> sharers{};  ///< Ranks in the trainer's set. Empty if this member does not share it.
    std::optional<ProcessSet> given_set{};
    bool is_local = false;
    bool is_reduced_in_backward = false;  ///< By an adapter, before the step.
    std::unique_ptr<SharedClassifier> shard_of{};
    std::optional<Buffer> gradient{};  ///< The user's, or from the start on the trainer's.
    std::optional<SparseRows> sparse{};
    std::vector<std::pair<std::string, Buffer>> states{};

    // From the start on.
    bool is_started = false;
    const SharerSet* sharer_set = nullptr;
    std::uint64_t places = 0;        ///< As in `GradientStorage`.
    Bucket* bucket = nullptr;        ///< Null if its gradient stays here.
    std::shared_ptr<void> memory{};  ///< Of the gradient, if the trainer has allocated it.

    // In a step.
    bool is_reported = false;  ///< In this pass.
    bool holds_gradient = false;
    bool is_complete = false;  ///< Its gradient is complete.
};

}  // namespace tutti::train::detail
