#pragma once

#include <tutti/detail/standard.hpp>
#include <tutti/detail/work.hpp>
#include <tutti/export.hpp>
#include <tutti/future.hpp>

#include <optional>
#include <tuple>
#include <type_traits>
#include <utility>

namespace tutti {

namespace detail {

TUTTI_API Future<> start_work(std::unique_ptr<Work> work);

template <class Function>
Future<> start_function(Function function) {
    struct Holder final : Work {
        explicit Holder(Function&& held) : function(std::move(held)) {}
        void run() override { function(); }
        Function function;
    };
    return start_work(std::make_unique<Holder>(std::move(function)));
}

template <class T>
struct StoredResult final : Result<T> {
    T take() override { return std::move(*value); }  // NOLINT(bugprone-unchecked-optional-access): set on success
    std::optional<T> value;
};

}  // namespace detail

/// Starts `function(arguments...)` on a worker thread, so that the loop goes on meanwhile. The future gives its value
/// or throws its exception. The function and the arguments are copied or moved, as by `std::thread`. A `Runtime` must
/// exist, and its `leave` waits for the function, but `exit` does not. The function may block for any time. If no
/// thread can be started, the future fails with `Errc::system`.
///
/// With GCC 12, pass objects that own something as `arguments`, or name the lambda first: that compiler destroys the
/// captures of a lambda twice when the lambda is written inside a `co_await` expression.
template <class Function, class... Arguments>
    requires std::invocable<std::decay_t<Function>, std::decay_t<Arguments>...>
auto offload(Function&& function, Arguments&&... arguments) try {
    auto call = [function = std::forward<Function>(function),
                 held = std::tuple<std::decay_t<Arguments>...>(std::forward<Arguments>(arguments)...)]() mutable {
        return std::apply(std::move(function), std::move(held));
    };
    using T = decltype(call());
    if constexpr (std::is_void_v<T>) {
        return detail::start_function(std::move(call));
    } else {
        auto result = std::make_unique<detail::StoredResult<T>>();
        Future<> work = detail::start_function(
            [call = std::move(call), &value = result->value]() mutable { value.emplace(call()); });
        return detail::future_of(std::move(result), std::move(work));
    }
} catch (const std::bad_alloc&) {
    detail::throw_out_of_memory();
}

}  // namespace tutti
