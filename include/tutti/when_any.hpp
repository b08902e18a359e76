#pragma once

#include <tutti/detail/access.hpp>
#include <tutti/detail/standard.hpp>
#include <tutti/export.hpp>
#include <tutti/future.hpp>

#include <array>
#include <concepts>
#include <cstddef>
#include <span>
#include <vector>

namespace tutti {

namespace detail {

template <class F>
concept AnyFuture = std::same_as<F, Future<typename F::value_type>>;

TUTTI_API Future<std::size_t> first_finished(std::span<const Future<>* const> operations);

}  // namespace detail

/// Gives the index of a future in the range that has finished, with a value or with an error. Of several that have
/// finished already, it gives the first. It takes nothing from them, so all stay valid. They may be of different
/// `Runtime`s.
///
/// Empty futures are skipped, so a loop may `get()` one after another. If no future is valid, the result fails with
/// `Errc::invalid_argument`. Destroying the result does not wait, and leaves the operations alone.
template <std::ranges::borrowed_range Range>
    requires detail::AnyFuture<std::ranges::range_value_t<Range>>
Future<std::size_t> when_any(Range&& futures) try {
    std::vector<const Future<>*> operations;
    for (const auto& future : futures) operations.push_back(&detail::Access::operation_of(future));
    return detail::first_finished(operations);
} catch (const std::bad_alloc&) {
    detail::throw_out_of_memory();
}

/// The same for futures whose values may differ in type.
template <class T, class... Ts>
Future<std::size_t> when_any(Future<T>& first, Future<Ts>&... others) {
    const std::array<const Future<>*, 1 + sizeof...(Ts)> operations{&detail::Access::operation_of(first),
                                                                    &detail::Access::operation_of(others)...};
    return detail::first_finished(operations);
}

}  // namespace tutti
