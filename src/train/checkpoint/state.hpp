#pragma once

#include <tutti/train/checkpoint.hpp>

#include <functional>
#include <map>
#include <memory>
#include <string>

#include "train/checkpoint/call.hpp"
#include "train/common/buffer_ranges.hpp"

namespace tutti::train {

namespace parts = tutti::detail::checkpoint;

/// The tensors that have been added.
struct Checkpoint::State {
    /// `refine` completes the description of a member's own tensor, and may throw.
    void add(std::string_view name, const Buffer& buffer, const std::function<void(parts::Description&)>& refine);

    parts::Sharers summarize(const ProcessSet& sharers) const;

    /// `title` begins the text of the call's errors.
    parts::CheckpointCall call(std::string title) const;
    parts::CheckpointCall call_on_folder(std::string_view action, const std::filesystem::path& folder) const;

    ProcessSet set;
    std::map<std::string, parts::Tensor> tensors;
    std::string problem;  ///< With the first bad tensor.
    detail::BufferRanges ranges{};

    /// Never null. Checkpoints that belong to one run may share it.
    std::shared_ptr<parts::KnownCheckpoints> known = std::make_shared<parts::KnownCheckpoints>();

    /// Never null. The tasks of calls share it.
    std::shared_ptr<parts::BackgroundSave> background = std::make_shared<parts::BackgroundSave>();
};

}  // namespace tutti::train
