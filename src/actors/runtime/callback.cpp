#include "actors/runtime/callback.hpp"

#include <utility>

#include "actors/runtime/listening.hpp"
#include "base/keep_for_ever.hpp"

namespace tutti::detail {

namespace {

constinit thread_local Callback* running_callback = nullptr;
constinit std::atomic<bool> has_exit_begun = false;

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
    // A `when_any` cannot withdraw its members, which are the program's. Leaving ends them.
    if (next.is_finished() ? !listening_of(next).was_in_vain : next.listening_of_members() == nullptr) return;
    if (next.is_finished() && next.failure && next.failure->code() == Errc::closed) next.failure->seen = true;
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

bool Callback::is_exiting() noexcept { return has_exit_begun; }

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
    const Listening listening = listening_of(completion_);
    is_ended_listener_ = listening.was_in_vain;
    running_callback = this;
    try {
        work_->run();
    } catch (...) {
        if (const auto thrown = std::current_exception(); thrown != listening.orderly_end && thrown != refusal_) {
            auto failure = Failure::of_thrown(thrown);
            failure->log_once("a callback has failed");
            if (scheduler_) scheduler_->note_escaped(std::move(failure));
        }
    }
    work_.reset();  // here, since the last owner of this object may hold an engine lock
    running_callback = nullptr;
}

/// Destroying the work would run the program's code too. So it is leaked.
void Callback::forgo() noexcept {
    static std::atomic<bool> has_warned = false;
    if (!listening_of(completion_).was_in_vain && !has_warned.exchange(true))
        log_warning("the process is exiting, so its remaining callbacks do not run: call leave before that");
    keep_for_ever(work_.release());
}

/// It is never out of both counts on its way from one to the other.
void Callback::count_in(Count count) noexcept {
    if (!scheduler_) return;
    if (count != nullptr) ++(*scheduler_.*count);
    if (const Count earlier = std::exchange(count_, count)) --(*scheduler_.*earlier);
}

}  // namespace tutti::detail
