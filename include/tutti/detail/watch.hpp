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

/// Arranges to notify `watcher`, which must outlive the operation. Returns false instead if `get` would not wait.
TUTTI_API bool watch(Future<>& operation, Watcher& watcher);

/// Aborts the operation's set, so that the operation ends soon. With `waits`, it returns only once it has ended.
TUTTI_API void give_up(Future<>& operation, bool waits) noexcept;

}  // namespace tutti::detail
