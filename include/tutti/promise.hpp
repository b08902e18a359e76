#pragma once

#include <tutti/detail/standard.hpp>
#include <tutti/export.hpp>
#include <tutti/future.hpp>

#include <exception>

namespace tutti {

namespace detail {
class Promised;
}

/// Makes a `Future<>` that the program finishes itself, so that its own work can be awaited like an operation. Any
/// thread may use a promise, but only one at a time.
///
/// The first `fulfil` or `fail` counts, and later ones do nothing. A promise that is destroyed or assigned to before
/// either call fails its future with `Errc::aborted`. Waiting for the future sleeps, and has no deadline.
/// `Runtime::leave` neither waits for a promise nor ends it. A promise made without a `Runtime` fails with
/// `Errc::closed`.
class TUTTI_API Promise {
public:
    /// If the unfinished future is destroyed by an exception or with a suspended task, it does not wait for this
    /// promise.
    Promise();

    /// For work that uses the caller's memory until it ends. If the unfinished future is destroyed by an exception or
    /// with a suspended task, the destroying thread calls `abort` and then waits. `abort` must not throw, and must make
    /// the promise end soon. The promise may have ended, or be gone, by the time that `abort` runs.
    explicit Promise(std::function<void()> abort);

    Promise(Promise&&) noexcept = default;
    Promise& operator=(Promise&& other) noexcept;
    ~Promise();

    /// The promise's future. Throws `Errc::invalid_argument` if it was taken already.
    Future<> future();

    void fulfil() noexcept;

    /// Makes the future throw `error`, which is not null. If one thread fails several promises in a row with the same
    /// `error`, it is logged at most once.
    void fail(std::exception_ptr error) noexcept;

private:
    std::shared_ptr<detail::Promised> state_;
};

}  // namespace tutti
