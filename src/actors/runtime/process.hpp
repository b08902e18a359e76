#pragma once

#include <tutti/config.hpp>

#include <memory>
#include <mutex>
#include <optional>
#include <string_view>
#include <vector>

#include "actors/diagnostics/tracing.hpp"
#include "actors/runtime/background_jobs.hpp"
#include "actors/runtime/process_list.hpp"
#include "actors/runtime/progress_thread.hpp"
#include "actors/runtime/workers.hpp"

namespace tutti::detail {

/// This process's time as one rank, from joining the job to leaving it. It owns the transports, the rank's logic and
/// the threads that drive it. Unless a function says otherwise, any thread may call it, without the engine lock.
class Process final : public std::enable_shared_from_this<Process>, Driver {
public:
    /// Joins the job. `program_loop` may be null. Throws `Error`.
    static std::shared_ptr<Process> join(const Config& config, uv_loop_t* program_loop);

    /// For `join` alone.
    explicit Process(Settings settings) : settings_(std::move(settings)) {}

    /// Differs among all the ranks that this process has ever held.
    std::uint64_t number() const noexcept { return number_; }

    int rank() const noexcept { return joined_.rank; }
    const Joined& joined() const noexcept { return joined_; }
    const Settings& settings() const noexcept { return settings_; }
    Scheduler& scheduler() noexcept { return scheduler_; }
    gpu::RankDevice& device() noexcept { return *device_; }

    /// Null unless the rank traces. It stays once the rank has left, but records nothing more.
    Recorder* recorder() const noexcept { return recorder_.get(); }

    /// Whether the rank takes new calls, which it does until it begins to leave. The engine lock is held.
    bool is_open() const noexcept { return is_open_; }

    /// Calls `use(RankState&)` under the engine lock. Does nothing once the rank has left, or in a forked child. If
    /// `use` runs out of memory, the rank halts and this throws its error.
    template <class Use>
    void with_state(Use use) {
        if (scheduler_.is_forked) return;
        const std::scoped_lock hold(scheduler_.engine_lock());
        try {
            if (rank_state_) use(*rank_state_);
        } catch (const std::bad_alloc& error) {
            rank_state_->halt(error);
            rank_state_->halt_failure()->raise();
        }
    }

    /// The same for a caller that cannot throw. It does nothing either once the rank has halted.
    template <class Use>
    void attempt_with_state(Use use) {
        with_state([&](RankState& state) { state.attempt([&] { use(state); }); });
    }

    /// For an allocation that has failed in a call which the other ranks count on. Halts the rank, and throws.
    [[noreturn]] void halt_for_memory();

    /// Like `with_state`, but only while the rank `is_open`.
    template <class Use>
    void with_open_state(Use use) {
        with_state([&](RankState& state) {
            if (is_open_) use(state);
        });
    }

    /// See `Workers::submit`. Returns null unless the rank `is_open`.
    Completion* offload(std::unique_ptr<Work>& work);

    /// See `detail::start_in_background`. Throws `Errc::closed` unless the rank `is_open`.
    Future<> start_in_background(const char* name, std::function<void()> work);

    /// For a process that is exiting.
    bool has_offloaded_work();

    /// See `Runtime::flight_record`.
    std::vector<std::string> flight_record();

    /// Logs the last lines of the flight record, once, if a set has failed.
    void log_flight_record() noexcept;

    /// Returns an error that the program has not seen, or null. Does nothing the second time.
    std::shared_ptr<Failure> leave(bool abort_first);

    /// Ends the waits that have no deadline, before `exit` destroys their buffers, and waits for background work.
    void stop_listening_at_exit();

    /// Leaves from inside `exit`, unless an operation is unfinished. It frees nothing, since the loop or an offloaded
    /// function may be running.
    void leave_at_exit();

    void on_fork_in_child() noexcept { scheduler_.is_forked = true; }

    /// Set if its `Runtime` is a static object. The destructors of other statics may use that, so `exit` leaves it
    /// alone.
    std::atomic<bool> is_static = false;

private:
    void tell_coordinator(const Message& message) noexcept override { coordinator_->send(message); }
    void finish(Completion& completion) noexcept override { scheduler_.finish(completion); }
    void connect_newcomers(const Reconfigured& admission) override;
    void on_halted() noexcept override;

    void start(const Placement& placement, uv_loop_t* program_loop);
    void begin_leaving(bool awaits_callbacks);
    std::unique_lock<EngineLock> lock_at_exit();
    void await_callbacks(std::unique_lock<EngineLock>& hold);
    void stop_listening(bool spares_recent = false) noexcept;
    std::shared_ptr<Failure> unseen_failure() noexcept;
    bool is_idle() noexcept;
    void deliver_and_sign_off(std::unique_lock<EngineLock>& hold);
    void shut_down() noexcept;

    static inline std::atomic<std::uint64_t> made = 0;

    const std::uint64_t number_ = made++;
    std::optional<RunClock::PauseDetector> pause_detector_{std::in_place};
    Settings settings_;
    Joined joined_;
    bool is_open_ = true;
    bool has_given_up_callbacks_ = false;
    std::optional<CoordinatorClient> coordinator_;
    std::optional<Tracing> tracing_;
    std::shared_ptr<gpu::RankDevice> device_;
    std::optional<RankState> rank_state_;
    Scheduler scheduler_;
    Workers workers_{scheduler_, settings_.timeout};
    BackgroundJobs background_jobs_{scheduler_};
    std::optional<ProgressThread> progress_thread_;
    std::shared_ptr<Recorder> recorder_;
    std::optional<ProcessListing> listing_;
    std::recursive_mutex leaving_;  // a callback and the program may both call `leave`

    std::vector<std::string> last_flight_record_;  // kept on leaving, if a set has failed
    std::atomic<bool> has_logged_flight_record_ = false;
};

}  // namespace tutti::detail
