#include "actors/runtime/callback.hpp"

#include <new>
#include <utility>

namespace tutti::detail {

namespace {

constinit thread_local Callback* running_callback = nullptr;
constinit std::atomic<bool> has_exit_begun = false;

/// Whether it is the completion of a `when_failed`.
bool awaits_failure(Completion& completion) noexcept {
    return completion.external() == nullptr && completion.is_aborted_when_dropped();
}

bool is_listening(Completion& completion) noexcept {
    return dependence_of(completion) == Dependence::listening || awaits_failure(completion);
}

/// Once the rank has left, a call that would listen is refused like any other.
bool has_listened_in_vain(Completion& finished) noexcept {
    return finished.failure && (is_listening(finished) || finished.failure->code() == Errc::closed);
}

}  // namespace

Callback::Callback(Completion& completion, std::shared_ptr<Scheduler> scheduler, std::unique_ptr<Work> work)
    : completion_(completion),
      scheduler_(std::move(scheduler)),
      work_(std::move(work)),
      is_from_before_exit_(!has_exit_begun) {}

void Callback::start(Completion& completion, std::shared_ptr<Scheduler> scheduler, std::unique_ptr<Work> work) {
    if (running_callback != nullptr) running_callback->refuse_to_listen_again(completion);
    const auto callback = std::make_shared<Callback>(completion, std::move(scheduler), std::move(work));
    if (running_callback != nullptr) callback->is_from_before_exit_ |= running_callback->is_from_before_exit_;
    if (!completion.is_finished()) {
        if (dependence_of(completion) != Dependence::outside)
            callback->count_in(is_listening(completion) ? &Scheduler::listeners : &Scheduler::callbacks);
        callback->sleeper_ = completion.scheduler->attend(completion);
        if (completion.scheduler->continue_with(completion, callback)) return;
    }
    callback->on_finished();
}

/// A listener that listens again after every error would otherwise run for ever, and keep its rank from leaving.
void Callback::refuse_to_listen_again(Completion& next) {
    if (!is_ended_listener_ || (scheduler_ && !scheduler_->is_leaving)) return;
    if (!next.is_finished()) {
        if (next.scheduler != scheduler_.get() || !is_listening(next)) return;
        if (awaits_failure(next)) scheduler_->abort(next);
        scheduler_->cancel(next);
    }
    if (!next.is_finished() || !has_listened_in_vain(next)) return;
    if (next.failure->code() == Errc::closed) next.failure->seen = true;
    refusal_ = std::make_exception_ptr(
        Error(Errc::closed, "a callback whose wait has ended with an error cannot listen again once its rank leaves"));
    std::rethrow_exception(refusal_);
}

const Scheduler* Callback::running_for() noexcept {
    return running_callback != nullptr ? running_callback->scheduler_.get() : nullptr;
}

void Callback::stop_counting_this_thread(const Scheduler& scheduler) noexcept {
    if (running_for() == &scheduler) running_callback->count_in(nullptr);
}

void Callback::on_exit() noexcept { has_exit_begun = true; }

void Callback::on_finished() noexcept {
    sleeper_.reset();
    count_in(&Scheduler::callbacks);
    post();
}

void Callback::run() noexcept {
    const LogScope scope(scheduler_ ? scheduler_->log_identity() : LogScope::current());
    if (has_exit_begun && is_from_before_exit_) {
        forgo();
    } else {
        call();
    }
    count_in(nullptr);
}

void Callback::call() noexcept {
    is_ended_listener_ = has_listened_in_vain(completion_);
    if (completion_.failure && (completion_.failure->is_orderly || awaits_failure(completion_)))
        orderly_end_ = completion_.failure->exception;
    running_callback = this;
    try {
        work_->run();
    } catch (...) {
        if (const std::exception_ptr thrown = std::current_exception(); thrown != orderly_end_ && thrown != refusal_) {
            auto failure = std::make_shared<Failure>(thrown);
            failure->log_once("a callback has failed");
            if (scheduler_) scheduler_->note_escaped(std::move(failure));
        }
    }
    work_.reset();  // here, since the last owner of this object may hold an engine lock
    running_callback = nullptr;
}

/// Destroying the work would run the program's code too. So it is leaked, within a leak checker's reach.
void Callback::forgo() noexcept {
    struct Kept {
        Work* work;
        const Kept* earlier = nullptr;
    };
    static std::atomic<const Kept*> latest = nullptr;
    static std::atomic<bool> has_warned = false;
    if (!has_listened_in_vain(completion_) && !has_warned.exchange(true))
        log_warning("the process is exiting, so its remaining callbacks do not run: call leave before that");
    Work* const work = work_.release();
    if (auto* const kept = new (std::nothrow) Kept{work}) kept->earlier = latest.exchange(kept);
}

/// It is never out of both counts on its way from one to the other.
void Callback::count_in(Count count) noexcept {
    if (!scheduler_) return;
    if (count != nullptr) ++(*scheduler_.*count);
    if (const Count earlier = std::exchange(count_, count)) --(*scheduler_.*earlier);
}

}  // namespace tutti::detail
