#include "actors/runtime/callback.hpp"

#include <utility>

namespace tutti::detail {

namespace {
constinit thread_local Callback* running_callback = nullptr;
}

Callback::Callback(std::shared_ptr<Scheduler> scheduler, std::unique_ptr<Work> work)
    : scheduler_(std::move(scheduler)), work_(std::move(work)) {}

void Callback::start(Completion& completion, std::shared_ptr<Scheduler> scheduler, std::unique_ptr<Work> work) {
    const auto callback = std::make_shared<Callback>(std::move(scheduler), std::move(work));
    if (!completion.is_finished()) {
        callback->set_counted(dependence_of(completion) != Dependence::outside);
        callback->sleeper_ = completion.scheduler->attend(completion);
        if (completion.scheduler->continue_with(completion, callback)) return;
    }
    callback->on_finished();
}

const Scheduler* Callback::running_for() noexcept {
    return running_callback != nullptr ? running_callback->scheduler_.get() : nullptr;
}

void Callback::stop_counting_this_thread() noexcept {
    if (running_callback != nullptr) running_callback->set_counted(false);
}

void Callback::on_finished() noexcept {
    sleeper_.reset();
    set_counted(true);
    post();
}

void Callback::run() noexcept {
    const LogScope scope(scheduler_ ? scheduler_->log_identity() : LogScope::current());
    running_callback = this;
    try {
        work_->run();
    } catch (...) {
        auto failure = std::make_shared<Failure>(std::current_exception());
        failure->log_once("a callback has failed");
        if (scheduler_) scheduler_->note_escaped(std::move(failure));
    }
    work_.reset();  // here, since the last owner of this object may hold an engine lock
    set_counted(false);
    running_callback = nullptr;
}

void Callback::set_counted(bool is_counted) noexcept {
    if (!scheduler_ || std::exchange(is_counted_, is_counted) == is_counted) return;
    if (is_counted) {
        ++scheduler_->callbacks;
    } else {
        --scheduler_->callbacks;
    }
}

}  // namespace tutti::detail
