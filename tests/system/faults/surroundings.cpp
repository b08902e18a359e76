// Ranks that lack something, or that must leave their process as they found it.
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <sys/uio.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <csignal>
#include <cstdio>
#include <cstdlib>
#include <ctime>
#include <filesystem>
#include <span>
#include <thread>
#include <tuple>

#include "base/control_groups.hpp"
#include "exercise.hpp"
#include "rank.hpp"

namespace faults {

namespace {

/// It holds for the threads and programs that start later too.
void install_filter(std::span<sock_filter> rules) {
    const sock_fprog program{static_cast<unsigned short>(rules.size()), rules.data()};
    if (::prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) != 0 || ::prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &program) != 0)
        std::exit(77);
}

void deny_reading(int cause) {
    std::array<sock_filter, 4> rules{{
        BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(seccomp_data, nr)),
        BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SYS_process_vm_readv, 0, 1),
        BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ERRNO | static_cast<unsigned>(cause)),
        BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW),
    }};
    install_filter(rules);
    require(::process_vm_readv(::getpid(), nullptr, 0, nullptr, 0, 0) < 0 && errno == cause, "the call is denied");
}

/// The handler and the flags of each signal, and whether this thread blocks it.
std::vector<std::tuple<void (*)(int), int, int>> dispositions() {
    sigset_t blocked;
    ::pthread_sigmask(SIG_BLOCK, nullptr, &blocked);
    std::vector<std::tuple<void (*)(int), int, int>> all;
    for (int signal = 1; signal < 32; ++signal) {
        struct sigaction action{};
        ::sigaction(signal, nullptr, &action);
        const int flags = action.sa_handler == SIG_DFL ? 0 : action.sa_flags;
        all.emplace_back(action.sa_handler, flags, ::sigismember(&blocked, signal));
    }
    return all;
}

long entries_in(const char* folder) { return std::distance(std::filesystem::directory_iterator(folder), {}); }

}  // namespace

void work(const Arguments& /*arguments*/) {
    tutti::Runtime runtime;
    exercise_all(runtime.world());
    Exercise(runtime.world(), {.block = 600'000}).finish();
    runtime.leave();
}

/// Arguments: EPERM or ENOSYS, and the rank that gets it from `process_vm_readv`, or "all".
void work_without_reading(const Arguments& arguments) {
    if (arguments.at(1) == "all" || std::stoi(arguments.at(1)) == own_rank())
        deny_reading(arguments.at(0) == "EPERM" ? EPERM : ENOSYS);
    work({});
}

/// Arguments: a command, which it becomes.
void run_without_subreaper(const Arguments& arguments) {
    std::array<sock_filter, 6> rules{{
        BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(seccomp_data, nr)),
        BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SYS_prctl, 0, 3),
        BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(seccomp_data, args)),
        BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, PR_SET_CHILD_SUBREAPER, 0, 1),
        BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ERRNO | EINVAL),
        BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW),
    }};
    install_filter(rules);
    require(::prctl(PR_SET_CHILD_SUBREAPER, 1) < 0, "the call is denied");
    std::vector<char*> words(arguments.size() + 1);
    std::ranges::transform(arguments, words.begin(), [](auto& word) { return const_cast<char*>(word.c_str()); });
    ::execvp(words[0], words.data());
    fail("the command runs");
}

/// Arguments: the standard streams to close before joining. The others are open, however the rank was started.
void work_without_streams(const Arguments& arguments) {
    for (int stream = 0; stream <= STDERR_FILENO; ++stream)
        require(std::filesystem::exists("/proc/self/fd/" + std::to_string(stream)), "the library opens the streams");
    for (const std::string& stream : arguments) ::close(std::stoi(stream));
    tutti::Runtime runtime({.log_level = tutti::LogLevel::debug});
    exercise_all(runtime.world());
    for (const std::string& stream : arguments)
        require(std::filesystem::read_symlink("/proc/self/fd/" + stream) == "/dev/null", "tutti takes no stream");
    runtime.leave();
}

/// The ranks connect through UCX only after they have closed stderr, and log each set that they make.
void close_streams_late(const Arguments& /*arguments*/) {
    tutti::Runtime runtime({.log_level = tutti::LogLevel::debug});
    ::close(STDERR_FILENO);
    for (int round = 0; round < 3; ++round) exercise_all(runtime.world().duplicate());
    runtime.leave();
}

/// Arguments: the folder that stands for the root of the file system.
void print_quota(const Arguments& arguments) {
    const std::optional<double> quota = tutti::detail::cpu_quota(arguments.at(0));
    say(quota ? "has " + std::to_string(*quota) + " cores" : "has no quota");
}

/// Rank 0 is late for each of many barriers. The others say how much processor time such a wait takes them.
void time_waits(const Arguments& /*arguments*/) {
    tutti::Runtime runtime;
    const tutti::ProcessSet world = runtime.world();
    exercise_all(world);
    constexpr int waits = 100;
    const std::clock_t before = std::clock();
    for (int wait = 0; wait < waits; ++wait) {
        if (world.rank() == 0) std::this_thread::sleep_for(std::chrono::milliseconds(4));
        world.barrier().get();
    }
    if (world.rank() != 0) say("spends " + std::to_string((std::clock() - before) / waits) + " us on a wait");
    runtime.leave();
}

/// Once there is a file "killed", rank 1 keeps sending to rank 2.
void write_to_dead(const Arguments& /*arguments*/) {
    const tutti::Runtime runtime;
    const tutti::ProcessSet world = runtime.world();
    exercise_all(world);
    const std::vector<int> data(1000);
    std::vector<tutti::Future<>> sends;
    say("is ready");
    if (world.rank() == 1) {
        await_file("killed");
        for (int turn = 0; turn < 50; ++turn) {
            sends.push_back(world.send(data, 2));
            std::this_thread::sleep_for(std::chrono::milliseconds(1));
        }
        say("has sent");
    } else {
        await_file("go");
    }
    world.barrier().get();
}

/// With the argument "handle", SIGHUP and SIGPIPE have a handler. It goes on to a barrier once there is a file "go".
void keep_dispositions(const Arguments& arguments) {
    static volatile std::sig_atomic_t hang_ups = 0;
    if (arguments.at(0) == "handle") {
        for (const int signal : {SIGHUP, SIGPIPE}) std::signal(signal, [](int which) { hang_ups = which == SIGHUP; });
    }
    const auto before = dispositions();
    tutti::Runtime runtime;
    exercise_all(runtime.world());
    require(runtime.transport_to(1 - own_rank()) == "ucx", "UCX is in use");
    require(dispositions() == before, "joining changes no signal's disposition");
    say("is ready");
    await_file("go");
    runtime.world().barrier().get();
    runtime.leave();
    require(dispositions() == before, "leaving changes no signal's disposition");
    if (hang_ups != 0) say("has handled a hang-up");
}

/// Joins and leaves many times, every third time with a failed set.
void rejoin(const Arguments& /*arguments*/) {
    std::vector<long> descriptors;
    std::vector<long> threads;
    for (std::uint32_t round = 0; round < 30; ++round) {
        tutti::Runtime runtime;
        const tutti::ProcessSet world = runtime.world();
        Exercise(world, {.kind = Exercise::Kind::alltoall, .salt = round}).finish();
        tutti::offload([] {}).get();
        if (round % 3 == 0) {
            const tutti::ProcessSet set = world.duplicate();
            const Exercise unfinished(set, {.salt = round});
            set.abort("it is the third time");
        }
        world.barrier().get();
        runtime.leave();
        descriptors.push_back(entries_in("/proc/self/fd"));
        threads.push_back(entries_in("/proc/self/task"));
    }
    // A coordinator in this process has the connections of ranks that are still leaving, and a thread that has been
    // joined is listed a little longer. So what counts is the least of the last rounds.
    for (const auto& [counts, what] : {std::pair(descriptors, "descriptors"), std::pair(threads, "threads")}) {
        const long early = std::ranges::max(std::span(counts).first(5));
        const long late = std::ranges::min(std::span(counts).last(10));
        require(late <= early, std::to_string(early) + " " + what + " became " + std::to_string(late));
    }
}

}  // namespace faults
