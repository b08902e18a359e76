#pragma once

#include <tutti/config.hpp>

#include <memory>
#include <optional>
#include <string_view>
#include <vector>

#include "actors/runtime/progress_thread.hpp"

namespace tutti::detail {

/// This process's time as a rank, from joining the job to leaving it. It owns the transports, the rank's logic and the
/// threads that drive it. Unless a function says otherwise, any thread may call it, without the engine lock.
class Process final : public std::enable_shared_from_this<Process>, Driver {
public:
    /// Joins the job. `program_loop` may be null. Throws `Error`.
    Process(const Config& config, uv_loop_t* program_loop);

    /// Null unless this process is in a job, which a forked child is not.
    static Process* current() noexcept;

    int rank() const noexcept { return joined_.rank; }
    const Joined& joined() const noexcept { return joined_; }
    const Settings& settings() const noexcept { return settings_; }
    Scheduler& scheduler() noexcept { return scheduler_; }

    /// Whether the rank takes new calls, which it does until it begins to leave. The engine lock is held.
    bool is_open() const noexcept { return is_open_; }

    /// Calls `use(RankState&)` under the engine lock. Does nothing once the rank has left, or in a forked child.
    template <class Use>
    void with_state(Use use) {
        if (scheduler_.is_forked) return;
        const std::scoped_lock hold(scheduler_.engine_lock());
        if (rank_state_) use(*rank_state_);
    }

    /// The same, but only while the rank `is_open`.
    template <class Use>
    void with_open_state(Use use) {
        with_state([&](RankState& state) {
            if (is_open_) use(state);
        });
    }

    /// Null unless the rank `is_open`.
    Completion* offload(std::unique_ptr<Work> work);

    /// See `Runtime::flight_record`.
    std::vector<std::string> flight_record();

    /// Logs the last lines of the flight record, once, if a set has failed.
    void log_flight_record() noexcept;

    /// Returns an error that the program has not seen, or null. Does nothing the second time.
    std::shared_ptr<Failure> leave(bool abort_first);

    /// Leaves from inside `exit`, unless something is unfinished. It frees nothing, since the loop may be running.
    void leave_at_exit();

private:
    void tell_coordinator(const Message& message) noexcept override { coordinator_->send(message); }
    void finish(Completion& completion) noexcept override { scheduler_.finish(completion); }
    void connect_newcomers(const Reconfigured& admission) override;

    void start(uv_loop_t* program_loop);
    bool is_idle() noexcept;
    void deliver_and_sign_off(std::unique_lock<EngineLock>& hold);
    void shut_down() noexcept;
    static void on_fork_in_child() noexcept;

    Settings settings_;
    Joined joined_;
    bool is_open_ = true;
    std::optional<CoordinatorClient> coordinator_;
    std::optional<Tracing> tracing_;
    std::optional<RankState> rank_state_;
    Scheduler scheduler_;
    std::optional<ProgressThread> progress_thread_;

    std::vector<std::string> last_flight_record_;  // kept on leaving, if a set has failed
    std::atomic<bool> has_logged_flight_record_ = false;
};

}  // namespace tutti::detail
