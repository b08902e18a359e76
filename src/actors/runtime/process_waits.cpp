// The part of `Process` through which completions are waited for and finished.
#include <tutti/detail/watch.hpp>

#include <mutex>
#include <utility>

#include "actors/runtime/process.hpp"
#include "base/text.hpp"

namespace tutti::detail {

void Process::nudge() {
    if (const std::unique_lock hold(engine_lock_, std::try_to_lock); hold && state_ != State::left) progress_->step();
}

void Process::wait(Completion& completion, bool abort_first) {
    if (completion.operation() == nullptr) [[unlikely]] {
        if (auto* outside = dynamic_cast<Outside*>(&completion)) return wait_outside(*outside, abort_first);
    }
    std::unique_lock hold(engine_lock_);
    if (completion.is_finished()) return;
    if (abort_first) completion.abort();
    ++waiters_;
    progress_->wait(hold, [&] { return completion.is_finished(); });
    if (--waiters_ == 0 && state_ == State::leaving) [[unlikely]]
        progress_->notify();
}

void Process::wait_outside(Outside& completion, bool abort_first) {
    if (abort_first) completion.give_up();
    std::unique_lock hold(engine_lock_);
    completion.has_sleeper = true;
    settled_.wait(hold, [&] { return completion.is_finished(); });
    if (abort_first && completion.failure) completion.failure->seen = true;
}

void Process::settle(Outside& completion, std::shared_ptr<Failure> failure) noexcept {
    if (forked_) return;
    {
        const std::scoped_lock hold(engine_lock_);
        if (completion.is_finished()) return;
        completion.failure = std::move(failure);
        if (progress_) {
            finish(completion);
        } else {
            if (completion.watcher != nullptr) tell_watcher(completion);
            completion.finished = true;
        }
        if (!completion.has_sleeper) return;
    }
    settled_.notify_all();
}

bool Process::watch(Completion& completion, Watcher& watcher) {
    const std::scoped_lock hold(engine_lock_);
    const bool needs_engine = completion.operation() != nullptr;
    if (needs_engine && !completion.is_finished()) progress_->spin_briefly([&] { return completion.is_finished(); });
    if (completion.is_finished()) return false;
    completion.watcher = &watcher;
    if (needs_engine) progress_->begin_sleep();
    return true;
}

[[gnu::noinline]] void Process::tell_watcher(Completion& completion) noexcept {
    if (completion.operation() != nullptr) progress_->end_sleep();
    std::exchange(completion.watcher, nullptr)->on_finished();
}

void Process::give_up(Completion& completion) noexcept {
    if (auto* outside = dynamic_cast<Outside*>(&completion)) return outside->give_up();
    const std::scoped_lock hold(engine_lock_);
    if (completion.is_finished()) return;
    completion.abort();
    progress_thread_->wake();
}

Loop& Process::loop_for(std::string_view call) const {
    if (!forked_ && loop_) return *loop_;
    throw Error(Errc::closed, fmt::format("{} was called in a process that is not in the job", call));
}

void Process::withdraw(std::coroutine_handle<> coroutine) {
    const std::scoped_lock hold(engine_lock_);
    if (loop_) loop_->withdraw(coroutine);
}

void Process::on_ended(Operation& operation) noexcept {
    progress_->on_ended(operation.bytes);
    if (!operation.followers.empty()) [[unlikely]]
        finish_followers(operation);
    finish(operation);
}

[[gnu::noinline]] void Process::finish_followers(Operation& operation) noexcept {
    while (!operation.followers.empty()) {
        Completion& follower = operation.followers.pop();
        follower.failure = operation.failure;
        finish(follower);
    }
}

void Process::finish(Completion& completion) noexcept {
    if (completion.awaiter) loop_->post(completion.awaiter);
    if (completion.watcher != nullptr) [[unlikely]]
        tell_watcher(completion);
    completion.finished.store(true, std::memory_order_release);  // from here on its future may free it
    progress_->notify();
}

}  // namespace tutti::detail
