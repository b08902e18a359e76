// A job for tests of traces. The first argument says what it does; a second is its `Config::trace`.
#include <tutti/tutti.hpp>

#include <sys/wait.h>
#include <unistd.h>

#include <chrono>
#include <cstdio>
#include <cstdlib>
#include <memory>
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

}  // namespace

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
        runtime.world().barrier({.name = "last"}).get();
    }
    return 0;
} catch (const std::exception& error) {
    std::fprintf(stderr, "%s\n", error.what());
    return 1;
}
