// The launcher's second process: the parent of one machine's ranks.
#pragma once

#include <sys/types.h>

#include <boost/asio/io_context.hpp>
#include <boost/asio/posix/stream_descriptor.hpp>
#include <boost/asio/signal_set.hpp>

#include <functional>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "base/run_timer.hpp"
#include "launcher/binding.hpp"
#include "launcher/outcome.hpp"
#include "launcher/output.hpp"
#include "launcher/rank_mapping.hpp"
#include "launcher/signal_proxy.hpp"
#include "launcher/spawn.hpp"
#include "launcher/user_signals.hpp"

namespace tutti::detail {

/// Starts, signals and reaps processes, and passes their output on. When to do so is for its `Role` to say.
class Supervisor {
public:
    class Role {
    public:
        virtual void rank_started() {}
        virtual void rank_ended(int rank, int wait_status) = 0;

        /// Follows each batch of processes that have ended.
        virtual void reaped() = 0;

        /// A signal has come that ends the job.
        virtual void interrupted(const SignalNotice& notice) = 0;

        /// One of the `user_signals` has come.
        virtual void got_user_signal(int signal) = 0;

        /// This machine's processes are about to get STOP, or have got CONT.
        virtual void paused_or_resumed(int /*signal*/) {}

    protected:
        ~Role() = default;
    };

    using EndHandler = std::function<void(int wait_status)>;

    /// `other_descriptors` is how many the role needs.
    Supervisor(Role& role, SignalProxy proxy, HostAssignment assignment, std::size_t other_descriptors);

    /// From now on it tells `role`, and no longer the earlier one.
    void hand_over(Role& role) { role_ = &role; }

    boost::asio::io_context& loop() { return loop_; }
    OutputRelay& output() { return output_; }

    /// The process group that a process must be in to read stdin, or 0 if any will do.
    pid_t reader_group() const;

    /// Returns what went wrong, if anything did. Some ranks may have started then.
    std::optional<JobOutcome> start_ranks(const FirstCoordinator& coordinator);

    /// After `start_ranks`. One that cannot start ends with the status that a shell would give.
    void start_replacement(const Replacement& replacement);

    /// With its descendants and its process group. It does nothing unless the rank runs on this machine.
    void kill_rank(int rank) const;

    /// Of all ranks that were to start on this machine. One that still runs has none.
    const std::map<int, std::optional<int>>& wait_statuses() const { return wait_statuses_; }

    /// Whether a signal has stopped the rank's own process.
    bool is_stopped(int rank) const;

    /// A helper is a child that is not part of the job: it and its descendants live until `conclude`.
    pid_t start_helper(SpawnOptions options, EndHandler on_end);
    void adopt_helper(pid_t process, EndHandler on_end);

    /// Whether a rank, or any descendant of one, still runs.
    bool has_processes() const;
    void signal_processes(int signal, pid_t spared_group = 0) const;

    /// For a user signal, which would kill a process that does not expect it: a rank's other processes are spared.
    void signal_ranks(int signal) const;

    /// The role hears nothing of these ends.
    void kill_processes();

    /// Kills all that is left, prints the outcome after the rest of the output, and has `run` exit with its status.
    void conclude(const JobOutcome& outcome);

    /// If the signal proxy dies, it kills all that is left and exits.
    [[noreturn]] void run();

private:
    std::optional<JobOutcome> start(const RankSlot& slot);
    void signal_hidden_processes(int signal, pid_t spared_group = 0) const;
    void await_signal();
    void await_notice();
    void interrupt(const SignalNotice& notice);
    void take_user_signal(int signal, const std::string& receiver);
    void reap();
    void report_end(int rank, int wait_status);
    std::vector<pid_t> helpers() const;
    void stop_after_output();
    void stop_soon();

    Role* role_;
    HostAssignment assignment_;
    rlimit descriptor_limit_;  // as the launcher found it
    RunClock::PauseDetector pause_detector_;
    boost::asio::io_context loop_;
    boost::asio::signal_set signals_;
    RunTimer timer_{loop_};
    RunTimer orphan_timer_{loop_};
    boost::asio::posix::stream_descriptor proxy_;
    pid_t proxy_group_;
    SignalNotice notice_;
    DuplicateSignals duplicates_;
    OutputRelay output_;
    FirstCoordinator coordinator_;
    std::optional<Binding> binding_;
    std::vector<RankSlot> slots_;
    std::map<pid_t, int> ranks_;  // those that run
    std::map<int, std::optional<int>> wait_statuses_;
    std::map<pid_t, EndHandler> helpers_;
    bool is_interrupted_ = false;
    bool is_stopping_ = false;
    std::optional<int> status_;  // once concluded
};

}  // namespace tutti::detail
