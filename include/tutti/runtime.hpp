#pragma once

#include <tutti/config.hpp>
#include <tutti/detail/standard.hpp>
#include <tutti/export.hpp>
#include <tutti/process_set.hpp>
#include <tutti/task.hpp>

#include <concepts>
#include <optional>
#include <string>
#include <string_view>
#include <type_traits>
#include <utility>
#include <vector>

struct uv_loop_s;  // NOLINT(readability-identifier-naming): libuv's `uv_loop_t`

namespace tutti {

namespace detail {

class Process;

template <class T>
Task<> store(Task<T> task, std::optional<T>& value) {
    auto result = co_await task;
    value.emplace(std::move(result));
}

}  // namespace detail

/// One rank's part in a job. A process may have several, which join and leave in any order: of different jobs, or
/// several ranks of one job on threads. At most one of them at a time is the rank that the launcher has started.
class TUTTI_API Runtime {
public:
    /// Joins the job, and returns once all ranks have joined. Without a launcher, or a `Config` that names a job,
    /// the job has one rank. In a process that replaces a lost rank, it returns once a set has called `admit`. Throws
    /// `Error`.
    Runtime();
    explicit Runtime(const Config& config);

    /// The same, but coroutines run on a libuv loop of the program's, between its other handles. Futures that are
    /// awaited on this thread suspend, whatever resumed their coroutine, and keep `uv_run` from returning.
    ///
    /// Only the loop's thread may construct it, `run`, `spawn` and leave. The loop outlives it, and must be run once
    /// more after it has left, so that its handles finish closing.
    explicit Runtime(uv_loop_s& loop, const Config& config = {});

    Runtime(const Runtime&) = delete;
    Runtime& operator=(const Runtime&) = delete;

    /// Leaves the job, and logs what `leave()` would throw. Other threads must be done with their futures by now. With
    /// glibc, `exit(0)` also leaves if no operation is unfinished. After any other `exit` the rank counts as lost.
    ~Runtime();

    /// The set of all ranks with which the job started. In a replacement, the set that admitted it.
    ProcessSet world() const;

    /// How this rank reaches another: "shm", "ucx", or "self".
    std::string_view transport_to(int world_rank) const;

    /// This rank's last few hundred operations and their outcomes, the oldest first. Equal operations in a row share a
    /// line. After `leave` it is empty, unless a set had failed.
    std::vector<std::string> flight_record() const;

    /// Runs the loop on this thread until `task` has ended, and returns its value or throws its exception. One thread
    /// at a time may call this, and not from a coroutine.
    template <class T>
    T run(Task<T> task) {
        if constexpr (std::is_void_v<T>) {
            run_to_end(std::move(task));
        } else {
            std::optional<T> value;
            run_to_end(detail::store(std::move(task), value));
            return std::move(*value);  // NOLINT(bugprone-unchecked-optional-access): a task that failed has thrown
        }
    }

    /// Starts `task` on the loop's next turn, and returns. It advances whenever the loop runs: in `run`, or in the
    /// program's `uv_run`, which does not return before the task has ended. Only the loop's thread may call this.
    ///
    /// An exception that escapes is logged at once, and thrown by `leave`. Leaving destroys the tasks that have not
    /// ended, which aborts the sets that they wait for, and logs a warning. Spawned tasks that share a set must call it
    /// in the same order on all members, as with `when_all`.
    void spawn(Task<> task);

    /// Leaves the job. It waits until this rank's operations and their callbacks have ended and its data is delivered,
    /// but not for the other ranks. If a set has failed and no future has thrown its error, this throws it. Later
    /// operations fail with `Errc::closed`. A callback may call it, but a coroutine must not.
    ///
    /// It also waits for a checkpoint's background save, and throws its error if the program has not seen that.
    void leave();

private:
    Runtime(const Config& config, uv_loop_s* loop);

    void run_to_end(Task<> task);

    std::shared_ptr<detail::Process> process_;
    std::shared_ptr<detail::SetHandle> world_;
};

/// Suspends the awaiting coroutine for at least `duration`, while the loop goes on.
TUTTI_API Task<> sleep_for(std::chrono::duration<double> duration);

namespace detail {

/// Leaves as the destructor does during an exception, for a language whose exceptions C++ cannot see: unfinished
/// operations are aborted, and the flight record is logged.
TUTTI_API void leave_after_exception(const Runtime& runtime);

TUTTI_API int run_main(const Config& config, const std::function<int(Runtime&)>& body) noexcept;

template <class Coroutine, class... Arguments>
concept MainCoroutine = std::same_as<std::invoke_result_t<Coroutine&, ProcessSet&, Arguments...>, Task<>> ||
                        std::same_as<std::invoke_result_t<Coroutine&, ProcessSet&, Arguments...>, Task<int>>;

}  // namespace detail

/// Joins the job, runs `coroutine(world, arguments...)` and leaves. Returns the status for `main`: 0, the value of a
/// `Task<int>`, or 1 after logging an exception that escaped.
template <class Coroutine, class... Arguments>
    requires detail::MainCoroutine<Coroutine, Arguments...>
int run(const Config& config, Coroutine&& coroutine, Arguments&&... arguments) {
    return detail::run_main(config, [&](Runtime& runtime) {
        ProcessSet world = runtime.world();
        const auto run_task = [&] {
            return runtime.run(std::ref(coroutine)(world, std::forward<Arguments>(arguments)...));
        };
        if constexpr (std::is_void_v<decltype(run_task())>) {
            run_task();
            return 0;
        } else {
            return run_task();
        }
    });
}

/// The same with the settings of the environment.
template <class Coroutine, class... Arguments>
    requires detail::MainCoroutine<Coroutine, Arguments...>
int run(Coroutine&& coroutine, Arguments&&... arguments) {
    return tutti::run(Config{}, std::forward<Coroutine>(coroutine), std::forward<Arguments>(arguments)...);
}

}  // namespace tutti
