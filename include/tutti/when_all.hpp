#pragma once

#include <tutti/detail/standard.hpp>
#include <tutti/future.hpp>
#include <tutti/task.hpp>

#include <exception>
#include <optional>
#include <tuple>
#include <type_traits>
#include <utility>
#include <variant>
#include <vector>

namespace tutti {

namespace detail {

template <class A>
using ValueOf = typename std::remove_cvref_t<A>::value_type;

template <class A>
concept TaskOrFuture = std::same_as<std::remove_reference_t<A>, Task<ValueOf<A>>> ||
                       std::same_as<std::remove_reference_t<A>, Future<ValueOf<A>>>;

template <class Function, class... Arguments>
concept StartsWork = TaskOrFuture<std::invoke_result_t<Function&, Arguments...>>;

template <class A>
using ValueOrMonostate = std::conditional_t<std::is_void_v<ValueOf<A>>, std::monostate, ValueOf<A>>;

template <class... As>
using TupleOrVoid = std::conditional_t<(std::is_void_v<ValueOf<As>> && ...), void, std::tuple<ValueOrMonostate<As>...>>;

template <class A>
using VectorOrVoid = std::conditional_t<std::is_void_v<ValueOf<A>>, void, std::vector<ValueOrMonostate<A>>>;

struct Starter {
    /// Null if the task is empty or has begun.
    template <class T>
    static TaskPromise<T>* unbegun(Task<T>& task) noexcept {
        return task.coroutine_ && !task.coroutine_.promise().begun ? &task.coroutine_.promise() : nullptr;
    }

    template <class T>
    static void start(Task<T>& task) {
        TaskPromise<T>* const promise = unbegun(task);
        if (promise == nullptr) return;
        promise->begun = true;
        try {
            promise->spawned_on = spawn(task.coroutine_);
        } catch (...) {
            promise->begun = false;
            throw;
        }
    }

    template <class T>
    static void start_among(std::shared_ptr<FiberGroup>& group, Task<T>& task) {
        if (TaskPromise<T>* const promise = unbegun(task)) promise->fiber = add_fiber(group, promise->origin);
        start(task);
    }

    template <class T>
    static void start_among(std::shared_ptr<FiberGroup>& /*siblings*/, Future<T>& /*started*/) noexcept {}
};

/// Awaits `awaitable` into `value`. An exception goes to `error`, unless that holds an earlier one.
template <class A>
Task<> await_into(A& awaitable, std::optional<ValueOrMonostate<A>>& value, std::exception_ptr& error) {
    try {
        if constexpr (std::is_void_v<ValueOf<A>>) {
            co_await awaitable;
            value.emplace();
        } else {
            auto result = co_await awaitable;
            value.emplace(std::move(result));
        }
    } catch (...) {
        if (!error) error = std::current_exception();
    }
}

template <class T>
std::vector<T> with_room_for(std::size_t count) try {
    std::vector<T> empty;
    empty.reserve(count);
    return empty;
} catch (const std::bad_alloc&) {
    throw_out_of_memory();
}

// In these two, an argument that was an lvalue is held by reference and any other by value.

template <class... As, std::size_t... index>
Task<TupleOrVoid<As...>> await_each(std::index_sequence<index...> /*indices*/, As... awaitables) {
    std::tuple<std::optional<ValueOrMonostate<As>>...> values;
    std::exception_ptr error;
    std::shared_ptr<FiberGroup> group;
    (Starter::start_among(group, awaitables), ...);
    std::vector<Task<>> waits = with_room_for<Task<>>(sizeof...(As));
    (waits.push_back(await_into(awaitables, std::get<index>(values), error)), ...);
    for (Task<>& wait : waits) co_await wait;
    if (error) std::rethrow_exception(error);
    if constexpr (!std::is_void_v<TupleOrVoid<As...>>) co_return {std::move(*std::get<index>(values))...};
}

template <class Range, class A = std::ranges::range_value_t<Range>>
Task<VectorOrVoid<A>> await_range(Range awaitables) {
    auto values = with_room_for<ValueOrMonostate<A>>(static_cast<std::size_t>(std::ranges::distance(awaitables)));
    std::exception_ptr error;
    std::shared_ptr<FiberGroup> group;
    for (A& awaitable : awaitables) Starter::start_among(group, awaitable);
    for (A& awaitable : awaitables) {
        std::optional<ValueOrMonostate<A>> value;
        co_await await_into(awaitable, value, error);
        if (value) values.push_back(std::move(*value));
    }
    if (error) std::rethrow_exception(error);
    if constexpr (!std::is_void_v<VectorOrVoid<A>>) co_return values;
}

}  // namespace detail

/// Awaits tasks and futures side by side. It waits for all of them, then throws the error of the first in the list that
/// failed. Its value is a tuple of their values, with `std::monostate` in place of `void`, or `void` if all are void.
///
/// Tasks that share a set must make their calls on it in the same order on all members, or get `Errc::mismatch`. Where
/// timing decides that order, give each task a `duplicate()` that is made beforehand.
template <detail::TaskOrFuture... As>
auto when_all(As&&... awaitables) {
    return detail::await_each<As...>(std::index_sequence_for<As...>(), std::forward<As>(awaitables)...);
}

/// The same for a range of tasks or of futures. Its value is a `std::vector`, or `void`.
template <std::ranges::forward_range Range>
    requires detail::TaskOrFuture<std::ranges::range_value_t<Range>>
auto when_all(Range&& awaitables) {
    return detail::await_range<Range>(std::forward<Range>(awaitables));
}

}  // namespace tutti
