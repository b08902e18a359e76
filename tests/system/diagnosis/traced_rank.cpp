// A job for tests of traces. The first argument says what it does; a second is its `Config::trace`.
#include <tutti/tutti.hpp>

#include <sys/uio.h>
#include <sys/wait.h>
#include <unistd.h>

#include <atomic>
#include <chrono>
#include <csignal>
#include <cstdio>
#include <cstdlib>
#include <memory>
#include <numeric>
#include <stdexcept>
#include <string>
#include <string_view>
#include <thread>
#include <vector>

using namespace std::chrono_literals;

namespace {

void work(const tutti::ProcessSet& world) {
    const tutti::TraceSpan all("all \"of\" it\\\n\xff\x1b");
    std::vector<float> values(100'000, 1);
    for (int step = 0; step < 5; ++step) {
        auto span = std::make_unique<tutti::TraceSpan>("step");
        if (world.rank() == world.size() - 1) std::this_thread::sleep_for(60ms);
        world.allreduce(values, {.op = tutti::Op::max, .name = "bias \"1\""}).get();
        std::thread([&] { span.reset(); }).join();
    }
    world.barrier().get();
    std::vector<float> arrived(values.size());
    tutti::Future<> sending = world.send(values, (world.rank() + 1) % world.size(), {.tag = 7});
    world.receive(arrived, (world.rank() + world.size() - 1) % world.size(), {.tag = 7}).get();
    sending.get();
    (void)world.shrink().get();
}

void receive_from_any(const tutti::ProcessSet& world) {
    (void)world.receive_value<int>(tutti::any_rank, {.tag = 1}).cancel();
    world.send_value(7, 1 - world.rank()).get();
    (void)world.receive_value<int>(tutti::any_rank).get();
}

/// Rank 1 names its process, and waits for its end.
void hang(const tutti::ProcessSet& world) {
    world.barrier().get();
    if (world.rank() == 1) {
        const tutti::TraceSpan span("lost in thought");
        std::printf("%d\n", ::getpid());
        std::fflush(stdout);
        std::this_thread::sleep_for(10min);
    }
    world.barrier({.name = "in vain"}).get();
}

void exit_from_sink() {
    tutti::set_log_sink([](const tutti::LogRecord& /*record*/) { std::exit(7); });  // NOLINT(concurrency-mt-unsafe)
    const tutti::Future<> dropped = tutti::offload([] { throw std::runtime_error("expected by the test"); });
}

bool fork_with_span() {
    auto span = std::make_unique<tutti::TraceSpan>("parent");
    const pid_t child = ::fork();
    if (child == 0) {
        span = std::make_unique<tutti::TraceSpan>("child");
        ::_exit(0);
    }
    int status = 1;
    return ::waitpid(child, &status, 0) == child && status == 0;
}

/// The lowest rank goes after each 20 steps, until two are left. One that is killed leaves a child, which lives
/// until stdin ends.
void lose_coordinators(tutti::ProcessSet set, bool are_killed, std::chrono::milliseconds pause) {
    while (true) {
        for (int step = 0; step < 20; ++step) {
            for (int turn = 0; turn < 50; ++turn) const tutti::TraceSpan span("turn");
            std::this_thread::sleep_for(pause);
            set.barrier({.name = "step"}).get();
        }
        if (set.size() == 2) return;
        std::vector<int> others(set.size() - 1);
        std::iota(others.begin(), others.end(), 1);
        const tutti::ProcessSet rest = set.subset(others);
        if (set.rank() > 0) {
            set.send_value(0, 0).get();
            set = rest;
            continue;
        }
        for (const int other : others) (void)set.receive_value<int>(other).get();
        if (!are_killed) return;
        if (::fork() == 0) {
            for (const int stream : {STDOUT_FILENO, STDERR_FILENO}) ::close(stream);
            for (char unused = 0; ::read(STDIN_FILENO, &unused, 1) > 0;) {
            }
            ::_exit(0);
        }
        std::raise(SIGKILL);
    }
}

std::atomic<bool> is_disk_stuck = false;

/// The disk of rank 0, which holds the coordinator, takes nothing for three liveness limits of a second.
void outlast_the_disk(const tutti::ProcessSet& world) {
    is_disk_stuck = world.rank() == 0;
    for (int step = 0; step < 30; ++step) {
        std::this_thread::sleep_for(100ms);
        world.barrier({.name = "step"}).get();
    }
    (void)world.shrink().get();  // which needs the coordinator
    is_disk_stuck = false;
}

}  // namespace

// The library's calls come here.
// NOLINTNEXTLINE(readability-inconsistent-declaration-parameter-name)
extern "C" [[gnu::visibility("default")]] ssize_t pwrite(int file, const void* bytes, size_t size, off_t offset) {
    if (is_disk_stuck) std::puts("the disk is stuck");
    while (is_disk_stuck) std::this_thread::sleep_for(1ms);
    const iovec piece{const_cast<void*>(bytes), size};
    return ::pwritev(file, &piece, 1, offset);
}

int main(int count, char** arguments) try {
    const std::string_view task = arguments[1];
    tutti::Config config;
    if (count > 2) config.trace = arguments[2];
    const tutti::TraceSpan too_early("too early");
    for (int run = 0; run < (task == "twice" ? 2 : 1); ++run) {
        std::unique_ptr<tutti::TraceSpan> too_long;
        tutti::Runtime runtime(config);
        too_long = std::make_unique<tutti::TraceSpan>(std::string(5000, 'x'));
        if (task == "work") work(runtime.world());
        if (task == "any") receive_from_any(runtime.world());
        if (task == "hang") hang(runtime.world());
        if (task == "err") runtime.world().send(task, 1'000'000).get();
        if (task == "exit") exit_from_sink();
        if (task == "fork" && !fork_with_span()) return 2;
        if (task == "disk") outlast_the_disk(runtime.world());
        if (task == "leave" || task == "die" || task == "stay") {
            lose_coordinators(runtime.world(), task == "die", task == "stay" ? 40ms : 2ms);
            return 0;
        }
        runtime.world().barrier({.name = "last"}).get();
    }
    return 0;
} catch (const std::exception& error) {
    std::fprintf(stderr, "%s\n", error.what());
    return 1;
}
