// The launcher is two processes, so that one can clean up when the other gets SIGKILL. The front, in this file, is the
// one that the shell knows: it takes signals and gives the exit status. Its child, the supervisor, has a process group
// of its own and is the parent of the ranks. Both are subreapers, so no process of the job can escape by daemonising.
#include "bootstrap/launcher/launch.hpp"

#include <fcntl.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include <array>
#include <csignal>
#include <utility>

#include "base/descriptor.hpp"
#include "base/log.hpp"
#include "base/text.hpp"
#include "bootstrap/environment.hpp"
#include "bootstrap/launcher/descendants.hpp"
#include "bootstrap/launcher/placement.hpp"
#include "bootstrap/launcher/supervisor.hpp"
#include "bootstrap/launcher/verdict.hpp"
#include "bootstrap/settings.hpp"

namespace tutti::detail {

namespace {

/// Keeps the launcher's own descriptors from being mistaken for a standard stream that it was started without.
void open_standard_streams() {
    for (const int stream : {STDIN_FILENO, STDOUT_FILENO, STDERR_FILENO}) {
        if (::fcntl(stream, F_GETFD) < 0) checked(::open("/dev/null", O_RDWR), "open /dev/null");
    }
}

sigset_t block_watched_signals() {
    sigset_t watched;
    ::sigemptyset(&watched);
    for (const int signal : {SIGCHLD, SIGTSTP, SIGTTIN, SIGTTOU}) ::sigaddset(&watched, signal);
    for (const int signal : ending_signals()) ::sigaddset(&watched, signal);
    ::sigprocmask(SIG_BLOCK, &watched, nullptr);
    std::signal(SIGCHLD, SIG_DFL);  // if it is ignored, the kernel throws exit statuses away
    return watched;
}

/// Lets a blocked signal do to this process what it does by default.
void suffer(int signal) {
    sigset_t only;
    ::sigemptyset(&only);
    ::sigaddset(&only, signal);
    std::signal(signal, SIG_DFL);
    std::raise(signal);
    ::sigprocmask(SIG_UNBLOCK, &only, nullptr);
    ::sigprocmask(SIG_BLOCK, &only, nullptr);
}

/// Returns once the shell has resumed this process. The coordinator runs only while the ranks do, or it would miss
/// their heartbeats.
void suspend_job(pid_t supervisor, const Notice& notice) {
    ::kill(supervisor, SIGSTOP);
    signal_descendants(supervisor, SIGSTOP, notice.reached_group);
    suffer(notice.signal);
    signal_descendants(supervisor, SIGCONT);
    ::kill(supervisor, SIGCONT);
}

struct Outcome {
    int wait_status = 0;
    bool ctrl_c = false;
};

Outcome relay_signals(const sigset_t& watched, pid_t supervisor, const Descriptor& link) {
    Outcome outcome;
    bool interrupted = false;
    while (::waitpid(supervisor, &outcome.wait_status, WNOHANG) == 0) {
        siginfo_t info{};
        const int signal = ::sigwaitinfo(&watched, &info);
        if (signal < 0 || signal == SIGCHLD) continue;

        // A terminal sends the signals of its keys to a whole process group, but a hang-up perhaps only to us.
        const bool from_terminal = info.si_code == SI_KERNEL && signal != SIGHUP;
        Notice notice{.signal = signal, .reached_group = from_terminal ? ::getpgrp() : 0};
        if (signal == SIGTSTP || signal == SIGTTIN || signal == SIGTTOU) {
            suspend_job(supervisor, notice);
            continue;
        }
        if (signal == SIGINT) {
            outcome.ctrl_c |= from_terminal;
            notice.urgent = std::exchange(interrupted, true);
        }
        ::send(link.get(), &notice, sizeof notice, MSG_NOSIGNAL | MSG_DONTWAIT);
    }
    return outcome;
}

}  // namespace

int launch(const Job& job) {
    read_settings({});
    open_standard_streams();
    const std::vector<Seat> seats = place(job);

    // A shell can hand children down, such as the tee of `> >(tee log)`. They are not the job's.
    const std::vector<pid_t> inherited = children();
    const sigset_t watched = block_watched_signals();
    adopt_orphans();

    std::array<int, 2> ends{};
    checked(::socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, ends.data()), "make a socket pair");
    Descriptor front_end(ends[0]);
    Descriptor supervisor_end(ends[1]);
    const pid_t supervisor = checked(::fork(), "start the job's supervisor");
    if (supervisor == 0) {
        front_end = {};
        supervise(job, seats, std::move(supervisor_end));
    }
    supervisor_end = {};

    const Outcome outcome = relay_signals(watched, supervisor, front_end);
    const int status = exit_status(outcome.wait_status);
    kill_descendants(inherited);
    if (WIFSIGNALED(outcome.wait_status)) {
        log(fmt::format("the job's supervisor {}, so its ranks were killed too", ending_text(outcome.wait_status)));
    }
    // A shell leaves its loop or script only if Ctrl-C was the death of its child.
    if (outcome.ctrl_c && status == 128 + SIGINT) suffer(SIGINT);
    return status;
}

}  // namespace tutti::detail
