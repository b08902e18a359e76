#pragma once

#include <tutti/detail/standard.hpp>
#include <tutti/export.hpp>
#include <tutti/future.hpp>

#include <exception>

namespace tutti {

namespace detail {
class Promised;
}

/// Ends a `Future<>` on behalf of work that tutti does not do itself. Any thread may use it, but only one at a time.
///
/// The first `fulfil` or `fail` counts, and later ones do nothing. A promise that is destroyed or assigned to before
/// either fails its future with `Errc::aborted`. Waiting for the future sleeps, and has no deadline. `Runtime::leave`
/// neither waits for a promise nor ends it. One that is made without a `Runtime` has failed with `Errc::closed`.
class TUTTI_API Promise {
public:
    /// An exception or a destroyed task that destroys the unfinished future does not wait for this promise.
    Promise();

    /// For work that borrows something until it ends. An exception or a destroyed task that destroys the unfinished
    /// future calls `abort`, on its own thread, and then waits. `abort` must not throw, and sees to it that the promise
    /// ends soon. The promise may have ended, or be gone, by the time that it runs.
    explicit Promise(std::function<void()> abort);

    Promise(Promise&&) noexcept = default;
    Promise& operator=(Promise&& other) noexcept;
    ~Promise();

    /// Throws `Errc::invalid_argument` the second time.
    Future<> future();

    void fulfil() noexcept;

    /// Makes the future throw `error`, which is not null. If one thread fails several promises in a row with the same
    /// `error`, it is logged at most once.
    void fail(std::exception_ptr error) noexcept;

private:
    std::shared_ptr<detail::Promised> state_;
};

}  // namespace tutti
