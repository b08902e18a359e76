// One rank, which does what its argument names and prints what it finds.
#include <tutti/tutti.hpp>

#include <sys/resource.h>
#include <unistd.h>

#include <array>
#include <csignal>
#include <cstdlib>
#include <filesystem>
#include <iostream>
#include <map>
#include <numeric>
#include <optional>
#include <string>
#include <thread>
#include <vector>

namespace {

using namespace std::chrono_literals;

// Static, so that it is destroyed as late as a program can make it.
std::optional<tutti::Runtime> runtime;

/// Prints "rank 1 of 3: shm self ucx".
void greet(const tutti::ProcessSet& set) {
    std::vector<int> ones(100'000, 1);
    set.allreduce(ones).get();
    std::string line = "rank " + std::to_string(set.members()[set.rank()]) + " of " + std::to_string(ones.back()) + ":";
    for (const int peer : set.members()) line.append(" ").append(runtime->transport_to(peer));
    std::cout << line + '\n' << std::flush;
}

void await_file(const std::string& name) {
    for (int turn = 0; turn < 6000 && !std::filesystem::exists(name); ++turn) std::this_thread::sleep_for(10ms);
}

void rejoin() {
    for (int generation = 0; generation < 5; ++generation) runtime.emplace().world().barrier().get();
}

void exit_late() {
    runtime->leave();
    std::this_thread::sleep_for(1s);
}

void talk_to_all() {
    const tutti::ProcessSet world = runtime->world();
    const std::vector<int> out(world.size() * 50'000UL);
    std::vector<int> in(out.size());
    world.alltoall(out, in).get();
    std::vector<long> open{std::distance(std::filesystem::directory_iterator("/proc/self/fd"), {}) - 1};
    world.allreduce(open, {.op = tutti::Op::max}).get();
    if (world.rank() == 0) std::cout << "open files: " << open[0] << '\n';
}

/// Rank 0 opens all the files that it may, and then talks to all.
void crowd_out_connections() {
    if (const rlimit limit{64, 64}; runtime->world().rank() == 0 && ::setrlimit(RLIMIT_NOFILE, &limit) == 0) {
        while (::dup(STDERR_FILENO) >= 0) {
        }
    }
    talk_to_all();
}

/// Rank 0 leaves, and the others go on among themselves once there is a file called "go".
void outlast_rank_zero() {
    const tutti::ProcessSet world = runtime->world();
    std::vector<int> others(world.size() - 1);
    std::iota(others.begin(), others.end(), 1);
    if (world.rank() != 0) {
        await_file("go");
        world.subset(others).barrier().get();
    }
    runtime->leave();
    std::cout << "left\n";
}

/// As a forked Python worker ends.
[[noreturn]] void leave_and_quit() {
    runtime->leave();
    std::cout << std::flush;
    ::_exit(0);
}

/// Rank 0 broadcasts and ends. The others make their call, with this `root`, once there is a file called "go".
void broadcast_late(int root) {
    const tutti::ProcessSet world = runtime->world();
    std::array data{world.rank() == 0 ? 42 : 0};
    if (world.rank() != 0) await_file("go");
    world.broadcast(data, {.root = world.rank() == 0 ? 0 : root}).get();
    std::cout << "got " << data[0] << '\n';
    leave_and_quit();
}

void disagree_after_rank_zero() {
    const tutti::ProcessSet world = runtime->world();
    if (world.rank() == 0) std::raise(SIGKILL);
    const tutti::ProcessSet others = world.subset({1, 2});
    await_file("go");
    others.barrier().get();
    std::cout << "went on" << '\n' << std::flush;
    std::vector<int> data(world.rank());
    others.allreduce(data).get();
}

/// Rank 0 does not come back from `ending`, and the others wait for it.
void lose_rank_zero(void (*ending)()) {
    if (runtime->world().rank() == 0) ending();
    runtime->world().barrier().get();
}

/// Each rank from 1 to 3 dies once it is the set's second member, and is replaced. All greet each set, as in `main`.
void replace_ranks() {
    for (tutti::ProcessSet set = runtime->world(); set.members()[1] <= 3;) {
        if (set.rank() == 1) std::raise(SIGKILL);
        try {
            set.barrier().get();
        } catch (const tutti::Error&) {
            set = set.shrink().get().admit({.at_least = 1}).get();
        }
        greet(set);
        set.barrier().get();
    }
}

/// Once there is a file called "go", rank 0 passes a text to rank 1, at several lengths and by several operations.
void pass_text() {
    const tutti::ProcessSet world = runtime->world();
    std::cout << "waits\n" << std::flush;
    await_file("go");
    bool is_intact = true;
    for (const int repeats : {100'000, 1000, 2}) {
        std::string text;
        for (int repeat = 0; repeat < repeats; ++repeat) text += "for members only";
        if (world.rank() == 0) {
            world.send_value(text, 1).get();
        } else {
            is_intact &= world.receive_value<std::string>(0).get() == text;
        }
        is_intact &= world.broadcast_value(world.rank() == 0 ? text : "").get() == text;
    }
    std::cout << (is_intact ? "the text is intact\n" : "the text has changed\n") << std::flush;
    world.barrier().get();
}

void fork_and_die() {
    if (::fork() != 0) std::raise(SIGKILL);
    await_file("go");
    std::exit(0);
}

void exit_in_the_job() {
    new (&runtime) std::optional<tutti::Runtime>;  // forgets it, as `exit` does a local one
    std::exit(3);
}

const std::map<std::string, void (*)()> actions{
    {"greet", [] {}},
    {"linger", [] { await_file("go"); }},
    {"exit-late", exit_late},
    {"rejoin", rejoin},
    {"talk-to-all", talk_to_all},
    {"crowd-out", crowd_out_connections},
    {"outlast", outlast_rank_zero},
    {"pass-text", pass_text},
    {"replace", replace_ranks},
    {"outlast-quick-exit",
     [] {
         outlast_rank_zero();
         leave_and_quit();
     }},
    {"broadcast-and-quit", [] { broadcast_late(0); }},
    {"two-roots", [] { broadcast_late(1); }},
    {"disagree-later", disagree_after_rank_zero},
    {"die", [] { lose_rank_zero([] { std::raise(SIGKILL); }); }},
    {"exit", [] { lose_rank_zero(exit_in_the_job); }},
    {"freeze", [] { lose_rank_zero([] { std::raise(SIGSTOP); }); }},
    {"fork-and-die", [] { lose_rank_zero(fork_and_die); }},
};

}  // namespace

int main(int argc, char** argv) try {
    runtime.emplace();
    greet(runtime->world());
    runtime->world().barrier().get();
    actions.at(argc > 1 ? argv[1] : "greet")();
} catch (const std::exception& error) {
    std::cerr << "error: " + std::string(error.what()) + '\n';
    return 1;
}
