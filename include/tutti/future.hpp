#pragma once

#include <tutti/detail/access.hpp>
#include <tutti/detail/out_of_memory.hpp>
#include <tutti/detail/own_address.hpp>
#include <tutti/detail/standard.hpp>
#include <tutti/detail/work.hpp>
#include <tutti/export.hpp>

#include <concepts>
#include <coroutine>
#include <type_traits>
#include <utility>

namespace tutti {

template <class T = void>
class Future;

namespace detail {

class Completion;

/// Holds what an operation writes its result to, and turns that into the future's value.
template <class T>
class Result {
public:
    using value_type = T;

    virtual ~Result() = default;
    virtual T take() = 0;
};

/// Runs `work`, which owns `operation`, once that has finished.
TUTTI_API void run_when_finished(const Future<>& operation, std::unique_ptr<Work> work);

template <class T, class Callback>
void call_when_finished(Future<T>& future, Callback&& callback) try {
    struct Holder final : Work {
        Holder(Callback&& given, Future<T>& taken)
            : callback(std::forward<Callback>(given)), future(std::move(taken)) {}
        void run() override { (void)std::move(callback)(std::move(future)); }

        std::decay_t<Callback> callback;
        Future<T> future;  // goes first, since the callback may own its buffers
    };
    auto holder = std::make_unique<Holder>(std::forward<Callback>(callback), future);
    const auto& operation = Access::operation_of(holder->future);
    run_when_finished(operation, std::move(holder));
} catch (const std::bad_alloc&) {
    throw_out_of_memory();
}

}  // namespace detail

/// An operation that has started. It advances whether or not anybody waits for it.
///
/// `co_await` it or call `get()`, once, from any thread. Both throw the operation's `Error` if it failed. Once either
/// has returned or thrown, tutti never touches the operation's buffers again.
///
/// Destroying the future of a receive that nothing has matched cancels the receive. Destroying any other unfinished
/// future waits for it. If that happens because an exception is unwinding the stack or a suspended task is being
/// destroyed, the operation's set is aborted first, so that the wait is short.
template <>
class [[nodiscard]] TUTTI_API Future<void> {
public:
    using value_type = void;

    /// An empty future, to be assigned to. Waiting for it is an error.
    Future() noexcept = default;
    Future(Future&& other) noexcept : completion_(std::exchange(other.completion_, nullptr)) {}

    Future& operator=(Future&& other) noexcept {
        Future old(std::move(other));
        std::swap(completion_, old.completion_);
        return *this;
    }

    ~Future() {
        if (completion_ != nullptr) drop();
    }

    /// Whether the future refers to an operation. It no longer does once it has been awaited or moved from.
    bool valid() const noexcept { return completion_ != nullptr; }

    /// Whether `get()` would return or throw without waiting.
    bool ready() const noexcept;

    /// Blocks this thread until the operation has ended. It may be called inside a coroutine, but the loop's other
    /// coroutines do not run meanwhile.
    void get();

    /// Blocks this thread until the operation has ended, but for at most `duration`, and says whether it has. The
    /// future stays valid, and the operation goes on.
    bool wait_for(std::chrono::duration<double> duration) const;

    /// Calls `callback(future)` once the operation has ended, and leaves this future empty. The callback runs on a
    /// thread of tutti's, never inside this call, and with no lock held. It may call tutti, and wait.
    ///
    /// Callbacks start in the order in which their futures finish. Each waits for the one before it to return, but
    /// for a few milliseconds at most, so they may run side by side. An exception that escapes is logged at once, and
    /// thrown by `Runtime::leave`, unless it is the orderly end of the callback's own receive or `when_failed`. A
    /// callback whose wait without a deadline has failed cannot listen again once its rank leaves: this call then
    /// throws `Errc::closed`, which may escape too.
    template <class Callback>
        requires std::invocable<std::decay_t<Callback>, Future>
    void then(Callback&& callback) && {
        detail::call_when_finished(*this, std::forward<Callback>(callback));
    }

    /// Withdraws a receive that no message has matched, and says whether it did. The future then ends with
    /// `Errc::cancelled`, and the set stays healthy. Any other operation goes on.
    bool cancel();

    /// Makes the operation end soon, and returns at once. A receive that no message has matched is withdrawn. Any other
    /// unfinished call aborts its set, on all members. Work from `offload` runs to its end.
    void abort() noexcept;

    auto operator co_await() noexcept {
        address_.check();
        return Awaiter{*this};
    }

private:
    template <class>
    friend class Future;
    friend detail::Access;

    struct Awaiter {
        bool await_ready() const noexcept { return false; }
        bool await_suspend(std::coroutine_handle<> awaiter) const { return future.suspend(awaiter); }
        void await_resume() const { future.get(); }

        Future& future;
    };

    explicit Future(detail::Completion* completion) noexcept : completion_(completion) {}

    Future& operation() noexcept { return *this; }
    const Future& operation() const noexcept { return *this; }
    bool suspend(std::coroutine_handle<> awaiter);
    void drop() noexcept;

    detail::Completion* completion_ = nullptr;
    detail::OwnAddress address_;
};

/// A `Future<>` that also has a value.
template <class T>
class [[nodiscard]] Future {
public:
    using value_type = T;

    Future() noexcept = default;
    Future(Future&&) noexcept = default;

    Future& operator=(Future&& other) noexcept {
        operation_ = std::move(other.operation_);
        result_ = std::move(other.result_);
        return *this;
    }

    bool valid() const noexcept { return operation_.valid(); }
    bool ready() const noexcept { return operation_.ready(); }
    bool wait_for(std::chrono::duration<double> duration) const { return operation_.wait_for(duration); }
    bool cancel() { return operation_.cancel(); }
    void abort() noexcept { operation_.abort(); }

    template <class Callback>
        requires std::invocable<std::decay_t<Callback>, Future>
    void then(Callback&& callback) && {
        detail::call_when_finished(*this, std::forward<Callback>(callback));
    }

    T get() {
        operation_.get();
        try {
            return std::exchange(result_, nullptr)->take();
        } catch (const std::bad_alloc&) {
            detail::throw_out_of_memory();
        }
    }

    auto operator co_await() noexcept {
        operation_.address_.check();
        return Awaiter{*this};
    }

private:
    friend detail::Access;

    struct Awaiter {
        bool await_ready() const noexcept { return false; }
        bool await_suspend(std::coroutine_handle<> awaiter) const { return future.operation_.suspend(awaiter); }
        [[nodiscard]] T await_resume() const { return future.get(); }

        Future& future;
    };

    Future(std::unique_ptr<detail::Result<T>> result, Future<> operation) noexcept
        : result_(std::move(result)), operation_(std::move(operation)) {}

    Future<>& operation() noexcept { return operation_; }
    const Future<>& operation() const noexcept { return operation_; }

    std::unique_ptr<detail::Result<T>> result_;  // outlives the operation that writes to it
    Future<> operation_;
};

namespace detail {

inline Future<> future_of(Completion* completion) noexcept { return Access::make<Future<>>(completion); }

template <class R>
Future<typename R::value_type> future_of(std::unique_ptr<R> result, Future<> operation) noexcept {
    return Access::make<Future<typename R::value_type>>(std::move(result), std::move(operation));
}

}  // namespace detail

}  // namespace tutti
