#include "actors/runtime/scheduler.hpp"

#include "actors/runtime/embedded_loop.hpp"
#include "actors/runtime/inside_combine.hpp"
#include "actors/runtime/own_loop.hpp"

namespace tutti::detail {

std::shared_ptr<Scheduler> Scheduler::make_stopped() {
    auto scheduler = std::make_shared<Scheduler>();
    scheduler->self_ = scheduler;
    return scheduler;
}

void Scheduler::start(std::weak_ptr<Scheduler> self, RankState& rank_state, const Joined& joined,
                      uv_loop_t* program_loop) {
    self_ = std::move(self);
    log_identity_ = LogScope::current();
    progress_.emplace(engine_lock_, rank_state, joined);
    if (program_loop != nullptr) {
        loop_ = std::make_unique<EmbeddedLoop>(*this, program_loop);
    } else {
        loop_ = std::make_unique<OwnLoop>(*this);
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
    if (completion.continuations.empty()) [[likely]] {
        completion.finished.store(true, std::memory_order_release);  // from here on its future may free it
    } else {
        finish_and_continue(completion);
    }
    progress_->notify();
}

[[gnu::noinline]] void Scheduler::finish_and_continue(Completion& completion) noexcept {
    const auto continuations = std::exchange(completion.continuations, {});
    for (const auto& continuation : continuations) continuation->on_outcome(completion);
    completion.finished.store(true, std::memory_order_release);
    for (const auto& continuation : continuations) continuation->on_finished();
}

void Scheduler::finish_external(ExternalCompletion& completion) noexcept {
    if (progress_) {
        finish(completion);
    } else {
        finish_and_continue(completion);
    }
    if (completion.has_sleeper) external_finished_.notify_all();
}

void Scheduler::end_external(ExternalCompletion& completion, std::shared_ptr<Failure> failure) noexcept {
    if (is_forked) return;
    // Once it has finished, its waiter may free both the promise and the future, and with them this scheduler.
    now_or_after_combine([this, kept = completion.weak_from_this().lock(), failure = std::move(failure)] {
        const std::scoped_lock hold(engine_lock_);
        if (kept->is_finished()) return;
        kept->failure = failure;
        finish_external(*kept);
    });
}

void Scheduler::poll() {
    if (const std::unique_lock hold(engine_lock_, std::try_to_lock); hold && progress_) progress_->poll();
}

void Scheduler::spin(Completion& completion) {
    const std::scoped_lock hold(engine_lock_);
    if (completion.is_finished() || dependence_of(completion) < Dependence::listening) return;
    ++waiters_;
    progress_->spin([&] { return completion.is_finished(); });
    end_wait();
}

void Scheduler::wait(Completion& completion, const RunClock::time_point* deadline) {
    const auto is_finished = [&] { return completion.is_finished(); };
    ExternalCompletion* const external = completion.external();
    std::unique_lock hold(engine_lock_);
    if (is_finished()) return;
    if (external != nullptr && external->dependence == Dependence::outside) [[unlikely]] {
        // Such a wait neither drives the engine nor keeps the rank from leaving.
        external->has_sleeper = true;
        if (deadline == nullptr) return external_finished_.wait(hold, is_finished);
        external_finished_.wait_until(hold, *deadline, is_finished);
        return;
    }
    ++waiters_;
    if (deadline == nullptr) [[likely]] {
        progress_->poll_kernel_of(completion);
        progress_->wait(hold, is_finished);
    } else {
        progress_->wait_until(hold, *deadline, is_finished);
    }
    end_wait();
}

void Scheduler::end_wait() noexcept {
    if (--waiters_ == 0 && is_draining_) [[unlikely]]
        progress_->notify();
}

bool Scheduler::cancel(Completion& completion) {
    if (completion.external() != nullptr) return completion.cancel();
    const std::scoped_lock hold(engine_lock_);
    if (completion.is_finished()) return false;
    if (!progress_) return completion.cancel();  // for a driver that has no threads
    bool is_cancelled = false;
    progress_->rank_state().attempt([&] { is_cancelled = completion.cancel(); });
    return is_cancelled;
}

void Scheduler::abort(Completion& completion) noexcept {
    abort_if_inside_combine("aborted a future");
    if (ExternalCompletion* const external = completion.external()) return external->give_up();
    const std::scoped_lock hold(engine_lock_);
    if (completion.is_finished()) return;
    progress_->rank_state().attempt([&] { completion.abort(); });
    progress_->wake_thread();
}

bool Scheduler::continue_with(Completion& completion, std::shared_ptr<Continuation> continuation) {
    const std::scoped_lock hold(engine_lock_);
    if (completion.is_finished()) return false;
    auto& continuations = completion.continuations;
    if (continuations.size() == continuations.capacity()) {  // searching at every call would take quadratic time
        std::erase_if(continuations, [](const auto& earlier) { return earlier->is_obsolete(); });
        continuations.reserve(2 * continuations.size());
    }
    continuations.push_back(std::move(continuation));
    return true;
}

Progress::Sleeper Scheduler::attend(Completion& completion) {
    const std::scoped_lock hold(engine_lock_);
    if (completion.is_finished()) return nullptr;
    const Dependence dependence = dependence_of(completion);
    if (dependence < Dependence::listening) return nullptr;
    progress_->hand_to_thread();
    // While there is a sleeper, each call wakes the progress thread. That is too dear for a wait that may never end.
    return dependence == Dependence::operation ? progress_->add_sleeper() : nullptr;
}

void Scheduler::withdraw(std::coroutine_handle<> coroutine) {
    if (is_forked) return;
    const std::scoped_lock hold(engine_lock_);
    if (loop_) loop_->withdraw(coroutine);
}

void Scheduler::note_escaped(std::shared_ptr<Failure> failure) noexcept {
    if (is_forked) return;
    const std::scoped_lock hold(engine_lock_);
    if (!escaped_) escaped_ = std::move(failure);
}

}  // namespace tutti::detail
