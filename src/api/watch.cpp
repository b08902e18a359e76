#include <tutti/detail/watch.hpp>

#include "actors/runtime/process.hpp"

namespace tutti::detail {

namespace {

/// Null unless this process has yet to finish it.
Completion* unfinished(const Future<>& operation) noexcept {
    Completion* const completion = Access::completion_of(operation);
    const bool is_over = completion == nullptr || completion->is_finished() || completion->process->is_forked();
    return is_over ? nullptr : completion;
}

}  // namespace

bool watch(Future<>& operation, Watcher& watcher) {
    Completion* const completion = unfinished(operation);
    return completion != nullptr && completion->process->watch(*completion, watcher);
}

void give_up(Future<>& operation, bool waits) noexcept {
    Completion* const completion = unfinished(operation);
    if (completion == nullptr) return;
    if (waits) return completion->process->wait(*completion, true);
    completion->process->give_up(*completion);
}

}  // namespace tutti::detail
