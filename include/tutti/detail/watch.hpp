// How an event loop that is not tutti's waits for a future.
#pragma once

#include <tutti/export.hpp>
#include <tutti/future.hpp>

namespace tutti::detail {

class Watcher {
public:
    /// Called once, on any thread, with tutti's lock held. It only passes the news on, and must not touch the future.
    virtual void on_finished() noexcept = 0;

protected:
    ~Watcher() = default;
};

/// Has `watcher`, which outlives the operation, told when that ends. Returns false instead if `get` would not wait.
TUTTI_API bool watch(Future<>& operation, Watcher& watcher);

/// Makes the operation end soon, as unwinding does: its set is aborted. Only if `waits` does it wait for that.
TUTTI_API void give_up(Future<>& operation, bool waits) noexcept;

}  // namespace tutti::detail
