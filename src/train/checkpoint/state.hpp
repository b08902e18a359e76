#pragma once

#include <tutti/train/checkpoint.hpp>

#include <functional>
#include <map>
#include <memory>
#include <string>

#include "train/checkpoint/call.hpp"

namespace tutti::train {

namespace parts = tutti::detail::checkpoint;

/// The tensors that have been added.
struct Checkpoint::State {
    /// `refine` completes the description of a member's own tensor, and may throw.
    void add(std::string_view name, const Buffer& buffer, const std::function<void(parts::Description&)>& refine);

    parts::Sharers summarize(const ProcessSet& sharers) const;
    parts::CheckpointCall call(std::filesystem::path folder, std::optional<std::int64_t> step) const;

    ProcessSet set;
    std::map<std::string, parts::Tensor> tensors;
    std::string fault;

    /// Never null. Checkpoints that belong to one run may share it.
    std::shared_ptr<parts::KnownCheckpoints> known = std::make_shared<parts::KnownCheckpoints>();
};

}  // namespace tutti::train
