#pragma once

#include <tutti/config.hpp>
#include <tutti/detail/call.hpp>
#include <tutti/offload.hpp>

#include <condition_variable>
#include <memory>
#include <optional>
#include <string_view>
#include <vector>

#include "actors/diagnostics/tracing.hpp"
#include "actors/runtime/loop.hpp"
#include "actors/runtime/progress_thread.hpp"
#include "actors/runtime/set_handle.hpp"
#include "actors/sets/rank_state.hpp"
#include "bootstrap/joining/join.hpp"

namespace tutti::detail {

/// This process as a rank of the job: it owns the transports, the threads and the clock, and drives the rank's logic
/// with them. Any thread may call it, without the engine lock.
class Process final : public std::enable_shared_from_this<Process>, Driver, Progress::Owner, ProgressThread::Listener {
public:
    /// A completion that the program ends, through `settle`, perhaps after this process has left the job.
    class Outside : public Completion {
    public:
        /// Makes it finish soon. The engine lock is not held.
        virtual void give_up() noexcept = 0;

        bool has_sleeper = false;  ///< Set under the engine lock.
    };

    /// Joins the job. `host` is the program's loop, or null. Throws `Error`.
    Process(const Config& config, uv_loop_t* host);
    ~Process();

    /// The one that is in a job, or null.
    static Process* current() noexcept;

    /// In a forked child the threads are missing, and the connections are the parent's. So its calls fail, or do
    /// nothing.
    bool is_forked() const noexcept { return forked_; }

    int rank() const noexcept { return joined_.rank; }
    const Reconfigured& world() const noexcept { return joined_.world; }
    const Joined& joined() const noexcept { return joined_; }
    const Settings& settings() const noexcept { return settings_; }
    Membership membership_of(std::vector<int> members) const;
    std::string_view transport_to(int rank) const;

    /// Null if this process is no longer in the job.
    SetActor* open_set(SetId id, std::shared_ptr<const Membership> membership);
    void close_set(SetId id) noexcept;
    void forgo_set(SetId id, const std::vector<int>& possible_members) noexcept;

    /// Null unless the set has failed, and this process is still its member.
    std::shared_ptr<Failure> failure_of(const SetHandle& set);
    Completion* await_failure(const SetHandle& set, const std::source_location& where);
    void abort_set(const SetHandle& set, std::string_view reason);

    Completion* submit(const SetHandle& set, const Call& call);
    Completion* reconfigure(const SetHandle& set, const Call& call, Reconfigured& outcome);
    Completion* offload(std::unique_ptr<Work> work);

    /// For an entry point that has more to do under the engine lock. `open_state` is null once this rank is leaving.
    [[nodiscard]] std::unique_lock<EngineLock> lock() { return std::unique_lock(engine_lock_); }
    RankState* open_state() noexcept { return state_ == State::open ? &*rank_state_ : nullptr; }

    /// Tells the future, or whoever waits for it. The engine lock is held.
    void finish(Completion& completion) noexcept override;

    /// Finishes it, unless it has finished. A null `failure` makes it a success. The caller keeps it alive.
    void settle(Outside& completion, std::shared_ptr<Failure> failure) noexcept;

    /// Advances the engine a little, unless another thread is at it.
    void nudge();

    /// Blocks until `completion` has finished. No coroutine will be resumed for it.
    void wait(Completion& completion, bool abort_first);

    /// See `detail::watch` and `detail::give_up`.
    bool watch(Completion& completion, Watcher& watcher);
    void give_up(Completion& completion) noexcept;

    /// See `Runtime::flight_record`.
    std::vector<std::string> flight_record();

    /// Logs the end of it, once, if a set has failed.
    void log_flight_record() noexcept;

    void run(Task<> task) { loop_for("Runtime::run").run(std::move(task)); }
    void spawn(Task<> task) { loop_for("Runtime::spawn").detach(std::move(task)); }
    void withdraw(std::coroutine_handle<> coroutine);

    /// Does nothing the second time. Returns an error that the program has not seen, or null.
    std::shared_ptr<Failure> leave(bool abort_first);

    /// Has the ranks that miss this one told of the exception which ends it.
    void note_exception(std::string_view text) noexcept;

    /// Leaves from inside `exit`, unless something is unfinished. It frees nothing, since the loop may be running.
    void leave_at_exit();

private:
    class Offloaded;
    enum class State : std::uint8_t { open, leaving, left };

    void tell_coordinator(const Message& message) noexcept override { coordinator_->send(message); }
    void on_begun(Operation& operation) noexcept override { progress_->on_begun(operation.bytes); }
    void on_ended(Operation& operation) noexcept override;
    void connect_newcomers(const Reconfigured& admission) override;

    void on_tick() override;
    [[gnu::cold, gnu::noinline]] void on_engine_error(const std::exception& error) override {
        rank_state_->on_engine_error(error);
    }
    void wake_progress_thread() noexcept override { progress_thread_->wake(); }

    void on_message(const Message& message) override;
    void on_coordinator_lost(const Error& error) override;

    void start(uv_loop_t* host);
    Loop& loop_for(std::string_view call) const;
    void finish_followers(Operation& operation) noexcept;
    void tell_watcher(Completion& completion) noexcept;
    void wait_outside(Outside& completion, bool abort_first);
    bool is_idle() noexcept;
    Completion* refuse(const SetHandle& set, std::string_view call, const std::source_location& where) const;
    void deliver_and_sign_off(std::unique_lock<EngineLock>& hold);
    void shut_down() noexcept;
    static void on_fork_in_child() noexcept;

    Settings settings_;
    Joined joined_;
    bool forked_ = false;

    EngineLock engine_lock_;
    State state_ = State::open;
    std::optional<CoordinatorClient> coordinator_;
    std::optional<Tracing> tracing_;
    std::optional<RankState> rank_state_;
    std::optional<Progress> progress_;
    std::unique_ptr<Loop> loop_;
    std::optional<ProgressThread> progress_thread_;

    std::vector<std::string> last_flight_record_;  // kept on leaving, if a set has failed
    std::string exception_;
    std::atomic<bool> has_logged_flight_ = false;
    std::size_t offloaded_ = 0;
    std::size_t waiters_ = 0;  // threads inside `progress_`, which must outlive their stay
    std::condition_variable_any settled_;
    Backoff::Clock::time_point last_tick_ = Backoff::Clock::now();
    Backoff::Clock::duration run_time_{};
};

}  // namespace tutti::detail
