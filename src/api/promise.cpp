#include <tutti/promise.hpp>

#include <utility>

#include "actors/runtime/process.hpp"

namespace tutti {

/// Shared by a promise and its future, either of which may go first. It keeps the process, whose engine lock guards it.
class detail::Promised final : public ExternalCompletion {
public:
    explicit Promised(std::function<void()> abort) : abort_(std::move(abort)) {
        if (Process* const process = Process::current()) {
            owner_ = process->shared_from_this();
            scheduler = &process->scheduler();
            return;
        }
        failure = Failure::of({Errc::closed, "a future was asked for in a process that is not in a job"});
        finished = true;
    }

    static Future<> future_of(const std::shared_ptr<Promised>& state) {
        if (!state || std::exchange(state->has_future_, true))
            throw Error(Errc::invalid_argument, "this promise has given its future already, or was moved from");
        state->self_ = state;
        return detail::future_of(state.get());
    }

    /// A null `outcome` is a success.
    void end(std::shared_ptr<Failure> outcome) noexcept {
        if (!is_finished()) scheduler->finish_external(*this, std::move(outcome));
    }

private:
    void give_up() noexcept override {
        if (abort_) return abort_();
        end(Failure::of({Errc::aborted, "the future of a promise was given up"}));
    }

    void release() noexcept override { self_.reset(); }

    std::function<void()> abort_;
    std::shared_ptr<Process> owner_;
    std::shared_ptr<Promised> self_;  // the reference that the future holds
    bool has_future_ = false;
};

Promise::Promise() : Promise(nullptr) {}

Promise::Promise(std::function<void()> abort) : state_(std::make_shared<detail::Promised>(std::move(abort))) {}

Promise& Promise::operator=(Promise&& other) noexcept {
    Promise old(std::move(other));
    std::swap(state_, old.state_);
    return *this;
}

Promise::~Promise() {
    if (!state_ || state_->is_finished()) return;
    fail(std::make_exception_ptr(Error(Errc::aborted, "a promise was destroyed before it was fulfilled")));
}

Future<> Promise::future() { return detail::Promised::future_of(state_); }

void Promise::fulfil() noexcept {
    if (state_) state_->end(nullptr);
}

void Promise::fail(std::exception_ptr error) noexcept {
    if (!state_) return;
    if (!error) error = std::make_exception_ptr(Error(Errc::invalid_argument, "a promise was failed with no error"));
    // Promises that fail with one exception share a `Failure`, so that it is logged at most once.
    thread_local std::weak_ptr<detail::Failure> latest;
    std::shared_ptr<detail::Failure> failure = latest.lock();
    if (!failure || failure->exception != error) latest = failure = std::make_shared<detail::Failure>(std::move(error));
    state_->end(std::move(failure));
}

}  // namespace tutti
