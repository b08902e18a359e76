#include "launcher/supervisor.hpp"

#include <fcntl.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include <boost/asio/post.hpp>

#include <algorithm>
#include <csignal>

#include "base/log.hpp"
#include "launcher/descendants.hpp"

namespace tutti::detail {

namespace {

constexpr rlim_t descriptors_per_rank = 2;  // stdout and stderr
constexpr rlim_t spare_descriptors = 32;

/// How long an interrupted launcher waits for a reader to take the last output.
constexpr std::chrono::seconds last_output_timeout{1};

constexpr std::chrono::milliseconds orphan_poll_period{20};

}  // namespace

Supervisor::Supervisor(Role& role, SignalProxy proxy, HostAssignment assignment, std::size_t other_descriptors)
    : role_(&role),
      assignment_(std::move(assignment)),
      descriptor_limit_(
          reserve_descriptors(descriptors_per_rank * assignment_.ranks.size() + other_descriptors + spare_descriptors)),
      signals_(loop_, SIGCHLD),
      proxy_(loop_, proxy.connection.release()),
      proxy_group_(proxy.group),
      output_(loop_, assignment_.output_options) {
    // Schedulers signal every process of a job, this one included.
    for (const int signal : relayed_signals()) signals_.add(signal);
    // The signal proxy's mask stays, but for these: with TTOU blocked, a background group may write to the terminal.
    sigset_t handled;
    ::sigemptyset(&handled);
    ::sigaddset(&handled, SIGCHLD);
    for (const int signal : relayed_signals()) ::sigaddset(&handled, signal);
    ::sigprocmask(SIG_UNBLOCK, &handled, nullptr);
}

// Only the shell's job may read its terminal.
pid_t Supervisor::reader_group() const { return ::isatty(STDIN_FILENO) != 0 ? proxy_group_ : 0; }

std::optional<JobOutcome> Supervisor::start_ranks(const FirstCoordinator& coordinator) try {
    // Not only for the ranks to inherit: their program is looked for in this process's PATH.
    std::ranges::for_each(assignment_.variables, set_variable);
    coordinator_ = coordinator;
    if (const auto count = static_cast<int>(assignment_.ranks.size()); assignment_.bind && count > 1)
        binding_.emplace(usable_cores(), count);
    slots_ = slots_for(assignment_, binding_ ? binding_->shares() : std::vector<Processors>{});
    for (const RankSlot& slot : slots_) {
        if (auto failure = start(slot)) return failure;
    }
    return std::nullopt;
} catch (const Error& error) {
    return JobOutcome{1, error.what()};
}

void Supervisor::start_replacement(const Replacement& replacement) {
    if (slots_.empty()) return;  // the start has failed, and the job is ending
    const auto failure = start(slot_for(replacement, slots_));
    if (!failure) return;
    output_.say(failure->summary);
    boost::asio::post(loop_, [this, rank = replacement.rank, status = failure->status] {
        if (!status_) report_end(rank, W_EXITCODE(status, 0));
        if (!status_) role_->reaped();
    });
}

std::optional<JobOutcome> Supervisor::start(const RankSlot& slot) try {
    wait_statuses_.try_emplace(slot.rank);
    const Descriptor nothing(checked(::open("/dev/null", O_RDONLY | O_CLOEXEC), "open /dev/null"));
    const OutputRelay::Streams streams = output_.open(slot.rank);
    const pid_t process = spawn_process({
        .command = assignment_.command,
        .environment = environment_for(slot, assignment_.job_size, coordinator_),
        .streams = {slot.rank == 0 ? STDIN_FILENO : nothing.get(), streams.out.get(), streams.error.get()},
        .processors = slot.processors,
        .group = slot.rank == 0 ? reader_group() : 0,  // in a group of its own, a rank gets each signal once
        .descriptor_limit = descriptor_limit_,
    });
    ranks_.emplace(process, slot.rank);
    role_->rank_started();
    return std::nullopt;
} catch (const CannotExecute& error) {
    return JobOutcome{error.status(), error.what()};
} catch (const Error& error) {
    return JobOutcome{1, error.what()};
}

void Supervisor::kill_rank(int rank) const {
    for (const auto& [process, its_rank] : ranks_) {
        if (its_rank != rank) continue;
        ::kill(process, SIGSTOP);  // a script must not go on when its command dies
        signal_descendants(process, SIGKILL);
        ::kill(-process, SIGKILL);  // there is no such group if it shares the shell's
        ::kill(process, SIGKILL);
    }
}

bool Supervisor::is_stopped(int rank) const {
    return std::ranges::any_of(ranks_, [&](const auto& entry) {
        siginfo_t info{};
        return entry.second == rank && ::waitid(P_PID, entry.first, &info, WSTOPPED | WNOHANG | WNOWAIT) == 0 &&
               info.si_pid != 0;
    });
}

pid_t Supervisor::start_helper(SpawnOptions options, EndHandler on_end) {
    options.descriptor_limit = descriptor_limit_;
    const pid_t process = spawn_process(options);
    adopt_helper(process, std::move(on_end));
    return process;
}

void Supervisor::adopt_helper(pid_t process, EndHandler on_end) { helpers_.emplace(process, std::move(on_end)); }

bool Supervisor::has_processes() const { return !ranks_.empty() || has_descendants(helpers()); }

void Supervisor::signal_processes(int signal, pid_t spared_group) const {
    signal_descendants(::getpid(), signal, spared_group, helpers());
    signal_hidden_processes(signal, spared_group);
    if (signal != SIGSTOP && signal != SIGCONT) signal_processes(SIGCONT);  // a stopped process would not act on it
}

/// Without /proc, only the running ranks and their process groups are known.
void Supervisor::signal_hidden_processes(int signal, pid_t spared_group) const {
    if (sees_processes()) return;
    for (const auto& [process, rank] : ranks_) {
        const pid_t group = ::getpgid(process);
        if (group != spared_group) ::kill(group == process ? -group : process, signal);
    }
}

void Supervisor::signal_ranks(int signal) const {
    std::vector<pid_t> processes;
    for (const auto& [process, rank] : ranks_) processes.push_back(process);
    signal_handlers(processes, signal);
}

void Supervisor::kill_processes() {
    signal_hidden_processes(SIGKILL);
    ranks_.clear();
    kill_descendants(helpers());
}

void Supervisor::conclude(const JobOutcome& outcome) {
    if (status_) return;
    status_ = outcome.status;
    signal_hidden_processes(SIGKILL);
    ranks_.clear();
    kill_descendants();
    binding_.reset();  // a slow reader may keep this process for long

    output_.drain();
    const bool cut_off_by_reader = status_ == 128 + SIGPIPE && output_.reader_left();
    if (!outcome.summary.empty() && !cut_off_by_reader) output_.say(outcome.summary);
    output_.flush([this] { stop_after_output(); });
    if (is_interrupted_) stop_soon();
}

void Supervisor::run() {
    await_signal();
    await_notice();
    loop_.run();
    is_interrupted_ ? flush_log() : finish_log();
    // No destructor runs: it would wait for a thread that may be writing to a reader that never reads.
    ::_exit(status_.value_or(1));
}

void Supervisor::await_signal() {
    signals_.async_wait([this](auto error, int signal) {
        if (error) return;
        if (signal == SIGCHLD) {
            reap();
        } else if (is_user_signal(signal)) {
            take_user_signal(signal, "supervisor");
        } else if (!is_interrupted_) {
            interrupt({.signal = signal});
        }
        await_signal();
    });
}

void Supervisor::await_notice() {
    proxy_.async_read_some(boost::asio::buffer(&notice_, sizeof notice_), [this](auto error, std::size_t /*size*/) {
        if (error) {
            signal_hidden_processes(SIGKILL);
            kill_descendants();
            loop_.stop();
            return;
        }
        if (notice_.signal == SIGSTOP || notice_.signal == SIGCONT) {
            signal_hidden_processes(notice_.signal);
            role_->paused_or_resumed(notice_.signal);
        } else if (is_user_signal(notice_.signal)) {
            take_user_signal(notice_.signal, "proxy");
        } else {
            interrupt(notice_);
        }
        if (notice_.signal == SIGSTOP) ::send(proxy_.native_handle(), &notice_, sizeof notice_, MSG_DONTWAIT);
        await_notice();
    });
}

void Supervisor::interrupt(const SignalNotice& notice) {
    is_interrupted_ = true;
    if (!status_) return role_->interrupted(notice);
    if (status_ == 0) status_ = 128 + notice.signal;
    stop_soon();
}

void Supervisor::take_user_signal(int signal, const std::string& receiver) {
    if (!status_ && duplicates_.is_new(signal, receiver)) role_->got_user_signal(signal);
}

void Supervisor::reap() {
    int wait_status = 0;
    for (pid_t process = 0; !status_ && (process = ::waitpid(-1, &wait_status, WNOHANG)) > 0;) {
        if (const auto rank = ranks_.extract(process)) report_end(rank.mapped(), wait_status);
        if (const auto helper = helpers_.extract(process)) helper.mapped()(wait_status);
    }
    // Asked first, so that the role does not count an orphan whose end nothing would tell it of.
    if (!adopts_orphans() && ranks_.empty() && has_processes()) {
        orphan_timer_.expires_after(orphan_poll_period);
        orphan_timer_.async_wait([this](auto cancelled) {
            if (!cancelled) reap();
        });
    }
    if (!status_) role_->reaped();
}

void Supervisor::report_end(int rank, int wait_status) {
    wait_statuses_[rank] = wait_status;
    role_->rank_ended(rank, wait_status);
}

std::vector<pid_t> Supervisor::helpers() const {
    std::vector<pid_t> processes;
    for (const auto& [process, on_end] : helpers_) processes.push_back(process);
    return processes;
}

void Supervisor::stop_after_output() {
    if (const std::string failure = output_.failure(); !failure.empty()) {
        output_.say(failure);
        status_ = std::max(*status_, 1);
    }
    output_.flush([this] { loop_.stop(); });
}

void Supervisor::stop_soon() {
    if (std::exchange(is_stopping_, true)) return;
    timer_.expires_after(last_output_timeout);
    timer_.async_wait([this](auto /*cancelled*/) { loop_.stop(); });
}

}  // namespace tutti::detail
