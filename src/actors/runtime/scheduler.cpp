#include "actors/runtime/scheduler.hpp"

#include <tutti/detail/watch.hpp>

#include "actors/runtime/embedded_loop.hpp"
#include "actors/runtime/own_loop.hpp"

namespace tutti::detail {

void Scheduler::start(RankState& rank_state, const Joined& joined, uv_loop_t* program_loop) {
    progress_.emplace(engine_lock_, rank_state, joined);
    if (program_loop != nullptr) {
        loop_ = std::make_unique<EmbeddedLoop>(engine_lock_, *progress_, program_loop);
    } else {
        loop_ = std::make_unique<OwnLoop>(engine_lock_, *progress_);
    }
}

void Scheduler::stop() noexcept {
    loop_.reset();
    progress_.reset();
}

Loop& Scheduler::loop_for(std::string_view call) const {
    if (!is_forked && loop_) return *loop_;
    throw Error(Errc::closed, fmt::format("{} was called in a process that is not in the job", call));
}

void Scheduler::finish(Completion& completion) noexcept {
    if (completion.awaiter) loop_->post(completion.awaiter);
    if (completion.watcher != nullptr) [[unlikely]]
        notify_watcher(completion);
    completion.finished.store(true, std::memory_order_release);  // from here on its future may free it
    progress_->notify();
}

void Scheduler::finish_external(ExternalCompletion& completion, std::shared_ptr<Failure> failure) noexcept {
    if (is_forked) return;
    std::unique_lock hold(engine_lock_);
    if (completion.is_finished()) return;
    completion.failure = std::move(failure);
    if (progress_) {
        finish(completion);
    } else {
        if (completion.watcher != nullptr) notify_watcher(completion);
        completion.finished = true;
    }
    if (!completion.has_sleeper) return;
    hold.unlock();
    external_finished_.notify_all();
}

[[gnu::noinline]] void Scheduler::notify_watcher(Completion& completion) noexcept {
    if (completion.operation() != nullptr) progress_->end_sleep();
    std::exchange(completion.watcher, nullptr)->on_finished();
}

void Scheduler::poll() {
    if (const std::unique_lock hold(engine_lock_, std::try_to_lock); hold && progress_) progress_->step();
}

void Scheduler::wait(Completion& completion, bool abort_first) {
    if (completion.operation() == nullptr) [[unlikely]] {
        if (auto* external = dynamic_cast<ExternalCompletion*>(&completion))
            return wait_external(*external, abort_first);
    }
    std::unique_lock hold(engine_lock_);
    if (completion.is_finished()) return;
    if (abort_first) completion.abort();
    ++waiters_;
    progress_->wait(hold, [&] { return completion.is_finished(); });
    if (--waiters_ == 0 && is_draining_) [[unlikely]]
        progress_->notify();
}

bool Scheduler::cancel(Completion& completion) {
    const std::scoped_lock hold(engine_lock_);
    return !completion.is_finished() && completion.cancel();
}

/// Such a wait neither drives the engine nor keeps the rank from leaving.
void Scheduler::wait_external(ExternalCompletion& completion, bool abort_first) {
    if (abort_first) completion.give_up();
    std::unique_lock hold(engine_lock_);
    completion.has_sleeper = true;
    external_finished_.wait(hold, [&] { return completion.is_finished(); });
    if (abort_first && completion.failure) completion.failure->seen = true;
}

bool Scheduler::watch(Completion& completion, Watcher& watcher) {
    const std::scoped_lock hold(engine_lock_);
    const bool needs_engine = completion.operation() != nullptr;
    if (needs_engine && !completion.is_finished()) progress_->spin_briefly([&] { return completion.is_finished(); });
    if (completion.is_finished()) return false;
    completion.watcher = &watcher;
    if (needs_engine) progress_->begin_sleep();
    return true;
}

void Scheduler::give_up(Completion& completion) noexcept {
    if (auto* external = dynamic_cast<ExternalCompletion*>(&completion)) return external->give_up();
    const std::scoped_lock hold(engine_lock_);
    if (completion.is_finished()) return;
    completion.abort();
    progress_->wake_thread();
}

void Scheduler::withdraw(std::coroutine_handle<> coroutine) {
    const std::scoped_lock hold(engine_lock_);
    if (loop_) loop_->withdraw(coroutine);
}

}  // namespace tutti::detail
