// The launcher is two processes, so that one can clean up when the other gets SIGKILL. The signal proxy, in this file,
// is the one that the shell knows: it takes signals and gives the exit status. Its child, the supervisor, has a process
// group of its own and is the parent of the ranks. Both are subreapers, so no process of the job can escape by
// daemonising.
#include "launcher/signal_proxy.hpp"

#include <poll.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <csignal>
#include <utility>

#include "base/descriptor.hpp"
#include "base/log.hpp"
#include "base/text.hpp"
#include "launcher/descendants.hpp"
#include "launcher/outcome.hpp"
#include "launcher/user_signals.hpp"

namespace tutti::detail {

namespace {

sigset_t block_watched_signals() {
    sigset_t watched;
    ::sigemptyset(&watched);
    for (const int signal : {SIGCHLD, SIGTSTP, SIGTTIN, SIGTTOU}) ::sigaddset(&watched, signal);
    for (const int signal : relayed_signals()) ::sigaddset(&watched, signal);
    ::sigprocmask(SIG_BLOCK, &watched, nullptr);
    std::signal(SIGCHLD, SIG_DFL);  // if it is ignored, the kernel throws exit statuses away
    return watched;
}

/// Lets a blocked signal do to this process what it does by default.
void take_default_action(int signal) {
    sigset_t only;
    ::sigemptyset(&only);
    ::sigaddset(&only, signal);
    std::signal(signal, SIG_DFL);
    std::raise(signal);
    ::sigprocmask(SIG_UNBLOCK, &only, nullptr);
    ::sigprocmask(SIG_BLOCK, &only, nullptr);
}

void tell(const Descriptor& connection, const SignalNotice& notice) {
    ::send(connection.get(), &notice, sizeof notice, MSG_NOSIGNAL | MSG_DONTWAIT);
}

void await_answer(const Descriptor& connection) {
    constexpr int timeout_ms = 1000;
    pollfd readable{.fd = connection.get(), .events = POLLIN, .revents = 0};
    SignalNotice answer;
    if (::poll(&readable, 1, timeout_ms) > 0) ::recv(connection.get(), &answer, sizeof answer, MSG_DONTWAIT);
}

/// Returns once the shell has resumed this process. The coordinator runs only while the ranks do, or it would miss
/// their heartbeats.
void suspend_job(pid_t supervisor, const Descriptor& connection, const SignalNotice& notice) {
    tell(connection, {.signal = SIGSTOP});
    await_answer(connection);
    ::kill(supervisor, SIGSTOP);
    signal_descendants(supervisor, SIGSTOP, notice.reached_group);
    take_default_action(notice.signal);
    signal_descendants(supervisor, SIGCONT);
    ::kill(supervisor, SIGCONT);
    tell(connection, {.signal = SIGCONT});
}

struct SupervisorEnd {
    int wait_status = 0;
    bool ctrl_c = false;
};

SupervisorEnd relay_signals(const sigset_t& watched, pid_t supervisor, const Descriptor& connection) {
    SupervisorEnd outcome;
    bool interrupted = false;
    while (::waitpid(supervisor, &outcome.wait_status, WNOHANG) == 0) {
        siginfo_t info{};
        const int signal = ::sigwaitinfo(&watched, &info);
        if (signal < 0 || signal == SIGCHLD) continue;

        // A terminal sends the signals of its keys to a whole process group, but a hang-up perhaps only to us.
        const bool from_terminal = info.si_code == SI_KERNEL && signal != SIGHUP;
        SignalNotice notice{.signal = signal, .reached_group = from_terminal ? ::getpgrp() : 0};
        if (signal == SIGTSTP || signal == SIGTTIN || signal == SIGTTOU) {
            suspend_job(supervisor, connection, notice);
            continue;
        }
        if (signal == SIGINT) {
            outcome.ctrl_c |= from_terminal;
            notice.urgent = std::exchange(interrupted, true);
        }
        tell(connection, notice);
    }
    return outcome;
}

[[noreturn]] void become_supervisor(const Supervision& supervise, Descriptor connection) noexcept {
    try {
        SignalProxy proxy{.connection = std::move(connection), .group = ::getpgrp()};
        checked(::setpgid(0, 0), "make a process group");
        adopt_orphans();
        ::prctl(PR_SET_PDEATHSIG, SIGCONT);  // the signal proxy may die while the job is suspended
        ::prctl(PR_SET_NAME, "supervisor");  // `killall -9 tutti` must leave one of the two to clean up
        std::signal(SIGPIPE, SIG_IGN);
        supervise(std::move(proxy));
    } catch (const std::exception& error) {
        kill_descendants();
        log_error(error.what());
        finish_log();
    }
    ::_exit(1);
}

}  // namespace

std::vector<int> relayed_signals() {
    std::vector signals{SIGINT, SIGTERM, SIGQUIT};
    std::ranges::copy(user_signals, std::back_inserter(signals));
    struct sigaction hang_up{};
    ::sigaction(SIGHUP, nullptr, &hang_up);
    if (hang_up.sa_handler != SIG_IGN) signals.push_back(SIGHUP);
    return signals;
}

int be_signal_proxy(const Supervision& supervise) {
    // A shell can hand children down, such as the tee of `> >(tee log)`. They are not the job's.
    const std::vector<pid_t> inherited = children();
    const sigset_t watched = block_watched_signals();
    adopt_orphans();

    std::array<int, 2> ends{};
    checked(::socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, ends.data()), "make a socket pair");
    Descriptor proxy_end(ends[0]);
    Descriptor supervisor_end(ends[1]);
    const pid_t supervisor = checked(::fork(), "start the job's supervisor");
    if (supervisor == 0) {
        proxy_end = {};
        become_supervisor(supervise, std::move(supervisor_end));
    }
    supervisor_end = {};

    const SupervisorEnd outcome = relay_signals(watched, supervisor, proxy_end);
    const int status = exit_status(outcome.wait_status);
    kill_descendants(inherited);
    if (WIFSIGNALED(outcome.wait_status)) {
        log_error(
            fmt::format("the job's supervisor {}, so its ranks were killed too", ending_text(outcome.wait_status)));
        flush_log();
    }
    // A shell leaves its loop or script only if Ctrl-C was the death of its child.
    if (outcome.ctrl_c && status == 128 + SIGINT) take_default_action(SIGINT);
    return status;
}

}  // namespace tutti::detail
