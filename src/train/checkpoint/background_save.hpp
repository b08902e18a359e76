#pragma once

#include <tutti/future.hpp>
#include <tutti/task.hpp>

#include <memory>

#include "train/checkpoint/host_copies.hpp"

namespace tutti::detail::checkpoint {

/// What a `Checkpoint` keeps of its last save in the background. Destroying it waits for that save.
struct BackgroundSave {
    HostCopies snapshot;  ///< By the index of the tensor. Those that another member writes are empty.
    Future<> outcome;     ///< Empty once somebody has asked for it.
};

/// Waits for the save, if nobody has yet, and throws its error.
inline Task<> finish(std::shared_ptr<BackgroundSave> save) {
    Future<> outcome = std::move(save->outcome);  // into this frame, which may be destroyed while it waits
    if (outcome.valid()) co_await outcome;
}

}  // namespace tutti::detail::checkpoint
