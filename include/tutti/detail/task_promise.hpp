// What the compiler needs to make a coroutine a `Task`.
#pragma once

#include <tutti/detail/access.hpp>
#include <tutti/detail/fiber.hpp>
#include <tutti/detail/standard.hpp>
#include <tutti/export.hpp>

#include <array>
#include <concepts>
#include <coroutine>
#include <cstddef>
#include <cstring>
#include <exception>
#include <optional>
#include <source_location>
#include <type_traits>
#include <utility>

namespace tutti {

class ProcessSet;

template <class T = void>
class Task;

template <class T>
class Future;

}  // namespace tutti

namespace tutti::detail {

class Scheduler;

/// Memory for a coroutine's frame. It is aligned to a cache line, since compilers do not ask for the alignment of its
/// locals.
TUTTI_API void* allocate_frame(std::size_t size);
TUTTI_API void free_frame(void* frame) noexcept;

/// GCC 12.1 and 12.2 put the value of a condition with `co_await` at the front of the frame, if the coroutine has no
/// locals. The two function pointers through which a handle resumes and destroys it then lie behind that value. So the
/// frame's address is no handle, and the handle that is made from the promise passes those functions a wrong frame.
/// `mend` makes the latter work, and no awaiter is given any other.
template <class Promise>
class ShiftedFrame {
    using Functions = std::array<void (*)(void*), 2>;

public:
#if defined(__GNUC__) && !defined(__clang__) && __GNUC__ < 13
    void mend(Promise& promise, void* frame) noexcept {
        void* const handle = std::coroutine_handle<Promise>::from_promise(promise).address();
        if (handle == frame) return;
        const Functions forwarding{forward<0>, forward<1>};
        frame_ = frame;
        std::memcpy(&compilers_, handle, sizeof(Functions));
        std::memcpy(handle, &forwarding, sizeof(Functions));
    }

private:
    template <std::size_t which>
    static void forward(void* handle) {
        const ShiftedFrame& self = std::coroutine_handle<Promise>::from_address(handle).promise().shifted_frame;
        self.compilers_[which](self.frame_);
    }
#else
    void mend(Promise& /*promise*/, void* /*frame*/) noexcept {}

private:
#endif

    // With every compiler, so that a program and the library agree on a promise's layout.
    [[maybe_unused]] void* frame_ = nullptr;
    [[maybe_unused]] Functions compilers_{};
};

template <class T>
inline constexpr bool is_future_with_value = false;

template <class T>
inline constexpr bool is_future_with_value<Future<T>> = !std::is_void_v<T>;

/// Stands around each awaiter in a task, so that the thread knows the task's fiber whoever resumes it.
template <class Promise, class Awaiter, bool must_use_value>
struct TaskAwaiter {
    bool await_ready() { return static_cast<bool>(awaiter.await_ready()); }

    decltype(auto) await_suspend(std::coroutine_handle<> /*frame*/) {
        promise.leave();
        return awaiter.await_suspend(std::coroutine_handle<Promise>::from_promise(promise));
    }

    decltype(auto) await_resume() {
        promise.enter();
        return awaiter.await_resume();
    }

    Awaiter awaiter;
    Promise& promise;
};

template <class Promise, class Awaiter>
struct TaskAwaiter<Promise, Awaiter, true> : TaskAwaiter<Promise, Awaiter, false> {
    [[nodiscard]] auto await_resume() { return TaskAwaiter<Promise, Awaiter, false>::await_resume(); }
};

/// The task and its awaiter each arrive once, and the second to arrive continues the awaiter. A task that ends
/// without suspending thus returns to its awaiter, and a long run of such tasks takes no stack at any optimisation.
template <class Promise>
struct TaskPromiseBase {  // NOLINT(bugprone-crtp-constructor-accessibility)
    struct Start : std::suspend_always {
        void await_suspend(std::coroutine_handle<> frame) const noexcept {
            promise.shifted_frame.mend(promise, frame.address());
        }
        void await_resume() const noexcept { promise.enter(); }

        Promise& promise;
    };

    struct End : std::suspend_always {
        std::coroutine_handle<> await_suspend(std::coroutine_handle<> /*frame*/) const noexcept {
            Promise& ended = promise;
            ended.leave();
            if (ended.arrive()) return ended.awaiter;
            return std::noop_coroutine();
        }

        Promise& promise;
    };

    static void* operator new(std::size_t size) { return allocate_frame(size); }
    static void operator delete(void* frame) noexcept { free_frame(frame); }

    /// `where` is a line of the coroutine.
    Start initial_suspend(std::source_location where = std::source_location::current()) noexcept {
        origin.where = where;
        return {{}, self()};
    }

    End final_suspend() noexcept { return {{}, self()}; }
    void unhandled_exception() noexcept { error = std::current_exception(); }

    template <class A>
    decltype(auto) await_transform(A&& awaited) {
        if constexpr (requires { std::forward<A>(awaited).operator co_await(); }) {
            using Awaiter = decltype(std::forward<A>(awaited).operator co_await());
            constexpr bool must_use_value = is_future_with_value<std::remove_cvref_t<A>>;
            if constexpr (must_use_value) {
                return TaskAwaiter<Promise, Awaiter, true>{{std::forward<A>(awaited).operator co_await(), self()}};
            } else {
                return TaskAwaiter<Promise, Awaiter, false>{std::forward<A>(awaited).operator co_await(), self()};
            }
        } else if constexpr (requires { operator co_await(std::forward<A>(awaited)); }) {
            using Awaiter = decltype(operator co_await(std::forward<A>(awaited)));
            return TaskAwaiter<Promise, Awaiter, false>{operator co_await(std::forward<A>(awaited)), self()};
        } else if constexpr (requires { awaited.await_ready(); }) {
            return TaskAwaiter<Promise, A&, false>{awaited, self()};
        } else {
            return std::forward<A>(awaited);  // for an `operator co_await` that only the coroutine can see
        }
    }

    void note_argument(const auto& /*other*/) const noexcept {}

    template <std::same_as<ProcessSet> Set>
    void note_argument(const Set& set) noexcept {
        origin.add(Access::handle_of(set));
    }

    void enter() const noexcept {
        if (fiber) set_running(fiber.get());
    }

    void leave() const noexcept {
        if (fiber) set_running(nullptr);
    }

    bool arrive() noexcept { return one_arrived.test_and_set(std::memory_order_acq_rel); }
    Promise& self() noexcept { return static_cast<Promise&>(*this); }

    std::coroutine_handle<> awaiter;
    std::exception_ptr error;
    std::shared_ptr<Fiber> fiber;         ///< Its own, or that of the task which awaits it. Null if it runs alone.
    std::weak_ptr<Scheduler> spawned_on;  ///< Whose loop was told to start it, if any was.
    TaskOrigin origin;
    ShiftedFrame<Promise> shifted_frame;
    std::atomic_flag one_arrived;
    bool begun = false;
};

template <class T>
struct TaskPromise : TaskPromiseBase<TaskPromise<T>> {
    template <class... Arguments>
    explicit TaskPromise(const Arguments&... arguments) noexcept {
        (this->note_argument(arguments), ...);
    }

    Task<T> get_return_object() noexcept { return Task<T>(*this); }

    template <std::convertible_to<T> Value = T>
    void return_value(Value&& result) {
        value.emplace(std::forward<Value>(result));
    }

    T take() {
        if (!value) std::rethrow_exception(this->error);
        return std::move(*value);
    }

    std::optional<T> value;
};

template <>
struct TaskPromise<void> : TaskPromiseBase<TaskPromise<void>> {
    template <class... Arguments>
    explicit TaskPromise(const Arguments&... arguments) noexcept {
        (note_argument(arguments), ...);
    }

    Task<> get_return_object() noexcept;
    void return_void() const noexcept {}

    void take() const {
        if (error) std::rethrow_exception(error);
    }
};

}  // namespace tutti::detail
