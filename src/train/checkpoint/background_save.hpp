#pragma once

#include <tutti/future.hpp>
#include <tutti/process_set.hpp>
#include <tutti/promise.hpp>
#include <tutti/task.hpp>

#include <deque>
#include <exception>
#include <memory>

#include "train/checkpoint/host_copies.hpp"

namespace tutti::detail::checkpoint {

/// What a `Checkpoint` keeps of its last save in the background. Destroying it waits for that save.
struct BackgroundSave {
    HostCopies snapshot;         ///< By the index of the tensor. Those that another member writes are empty.
    std::exception_ptr failure;  ///< Written by the save's thread, before `outcome` finishes.
    bool is_failure_seen = false;

    Future<> outcome;  ///< The first task that waits takes it, and tells the `later_waiters`.
    bool is_awaited = false;
    std::deque<Promise> later_waiters;
};

/// Waits for the save, and throws its error unless this member has seen that.
Task<> finish(std::shared_ptr<BackgroundSave> save);

/// How a `save` or `load` begins. All members throw the error, or none does since one of them has seen it. It
/// communicates only after an error.
Task<> finish_together(ProcessSet set, std::shared_ptr<BackgroundSave> save);

}  // namespace tutti::detail::checkpoint
