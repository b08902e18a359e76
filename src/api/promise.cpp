#include <tutti/promise.hpp>

#include <atomic>
#include <utility>

#include "actors/runtime/process.hpp"

namespace tutti {

class detail::Promised final : public ExternalCompletion {
public:
    Promised(std::shared_ptr<Scheduler> owner, std::function<void()> abort)
        : ExternalCompletion(std::move(owner)), abort_(std::move(abort)) {
        if (scheduler != nullptr) return;
        failure = Failure::of({Errc::closed, "a future was asked for in a process that is not in a job"});
        finished = true;
    }

    /// A null `outcome` is a success.
    void end(std::shared_ptr<Failure> outcome) noexcept {
        if (!is_finished() && !has_outcome_.exchange(true)) scheduler->end_external(*this, std::move(outcome));
    }

    bool has_future = false;

private:
    void give_up() noexcept override {
        if (abort_) return abort_();
        const auto outcome = Failure::saying(Errc::aborted, "the future of a promise was given up");
        outcome->seen = true;
        end(outcome);
    }

    std::function<void()> abort_;
    std::atomic<bool> has_outcome_ = false;  // sooner than it has finished, if a combine has ended it
};

Promise::Promise() : Promise(nullptr) {}

Promise::Promise(std::function<void()> abort) try {
    const auto process = detail::current_process();
    state_ =
        std::make_shared<detail::Promised>(process ? process->scheduler().self().lock() : nullptr, std::move(abort));
} catch (const std::bad_alloc&) {
    detail::throw_out_of_memory();
}

Promise& Promise::operator=(Promise&& other) noexcept {
    Promise old(std::move(other));
    std::swap(state_, old.state_);
    return *this;
}

Promise::~Promise() {
    if (!state_ || state_->is_finished()) return;
    state_->end(detail::Failure::saying(Errc::aborted, "a promise was destroyed before it was fulfilled"));
}

Future<> Promise::future() {
    if (!state_ || std::exchange(state_->has_future, true))
        throw Error(Errc::invalid_argument, "this promise has given its future already, or was moved from");
    return state_->future();
}

void Promise::fulfil() noexcept {
    if (state_) state_->end(nullptr);
}

void Promise::fail(std::exception_ptr error) noexcept {
    if (!state_) return;
    if (!error)
        return state_->end(detail::Failure::saying(Errc::invalid_argument, "a promise was failed with no error"));
    // Promises that fail with one exception share a `Failure`, so that it is logged at most once.
    thread_local std::weak_ptr<detail::Failure> latest;
    std::shared_ptr<detail::Failure> failure = latest.lock();
    if (!failure || failure->exception != error) latest = failure = detail::Failure::of_thrown(std::move(error));
    state_->end(std::move(failure));
}

}  // namespace tutti
