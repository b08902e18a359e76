#include "train/checkpoint/background_save.hpp"

#include <utility>

namespace tutti::detail::checkpoint {

namespace {

/// Marks the save as awaited, until the task that waits has ended or is destroyed.
class FirstWaiter {
public:
    explicit FirstWaiter(BackgroundSave& save) noexcept : save_(save) { save.is_awaited = true; }
    FirstWaiter(const FirstWaiter&) = delete;

    ~FirstWaiter() {  // NOLINT(bugprone-exception-escape): each promise is fulfilled once
        save_.is_awaited = false;
        for (Promise& waiter : save_.later_waiters) waiter.fulfil();
        save_.later_waiters.clear();
    }

private:
    BackgroundSave& save_;
};

Task<> wait_for_end(BackgroundSave& save) {
    while (save.is_awaited) {
        Future<> told = save.later_waiters.emplace_back().future();
        co_await told;
    }
    if (!save.outcome.valid()) co_return;
    const FirstWaiter first(save);
    Future<> outcome = std::move(save.outcome);  // into this frame, which may be destroyed while it waits
    try {
        co_await outcome;
    } catch (...) {
        if (!save.failure) throw;
    }
}

}  // namespace

Task<> finish(std::shared_ptr<BackgroundSave> save) {
    co_await wait_for_end(*save);
    if (save->failure && !std::exchange(save->is_failure_seen, true)) std::rethrow_exception(save->failure);
}

Task<> finish_together(ProcessSet set, std::shared_ptr<BackgroundSave> save) {
    co_await wait_for_end(*save);
    const std::exception_ptr failure = std::exchange(save->failure, nullptr);
    bool is_seen = std::exchange(save->is_failure_seen, false);
    if (!failure) co_return;
    if (set.included() && !set.failed()) is_seen = co_await set.any(is_seen, {.name = "checkpoint"});
    if (!is_seen) std::rethrow_exception(failure);
}

}  // namespace tutti::detail::checkpoint
