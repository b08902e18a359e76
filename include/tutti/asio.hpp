// Waiting for futures in a program that uses Boost.Asio, 1.81 or later. It is not part of `tutti.hpp`.
#pragma once

#include <tutti/detail/asio_wait.hpp>
#include <tutti/future.hpp>

#include <boost/asio/async_result.hpp>
#include <boost/asio/execution/executor.hpp>
#include <boost/asio/system_executor.hpp>

#include <utility>

namespace tutti {

/// Waits for `future` as an asynchronous operation of Asio, with any completion token:
///
///     co_await async_wait(world.allreduce(data), boost::asio::use_awaitable);
///     async_wait(context.get_executor(), world.all(vote), [](std::exception_ptr error, bool all) { ... });
///
/// The signature is `void(std::exception_ptr)`, or `void(std::exception_ptr, T)` for a future with a value. If `T` has
/// no default constructor, as with `ProcessSet`, a `std::optional<T>` takes its place.
///
/// The handler runs on its associated executor, or on `executor` if it has none, and never inside this call. Until
/// then that executor's context does not run out of work. From then on tutti never touches the buffers.
///
/// **Cancellation.** Any cancellation withdraws a receive that no message has matched, which ends with
/// `Errc::cancelled`. Other operations cannot be taken back, so they ignore partial and total cancellation. Terminal
/// cancellation aborts the operation's set, which fails it with `Errc::aborted` on all members, unless it finishes
/// first. Destroying the context does the same, waits, and destroys the handler. Work from `offload` always runs to
/// its end.
template <boost::asio::execution::executor Executor, class T,
          boost::asio::completion_token_for<detail::AsioSignature<T>> Token>
auto async_wait(const Executor& executor, Future<T> future, Token&& token) {
    return boost::asio::async_initiate<Token, detail::AsioSignature<T>>(detail::AsioInitiation<Executor>{executor},
                                                                        token, std::move(future));
}

/// The same for a token that brings an executor. A bare callback would run on a thread of Asio's `system_executor`.
template <class T, boost::asio::completion_token_for<detail::AsioSignature<T>> Token>
auto async_wait(Future<T> future, Token&& token) {
    return tutti::async_wait(boost::asio::system_executor(), std::move(future), std::forward<Token>(token));
}

}  // namespace tutti
