// Usage: tutti run -n 2 waiting [idle|shared-core|overlap]...
//
// How a rank waits: what a long wait costs, what a busy thread on the rank's core adds to a call, and how far an
// operation gets while its caller sleeps. Without arguments it measures all three.
#include <tutti/tutti.hpp>

#include <sched.h>

#include <algorithm>
#include <array>
#include <chrono>
#include <cstdio>
#include <ctime>
#include <map>
#include <numeric>
#include <string>
#include <system_error>
#include <thread>
#include <vector>

#include "timing.hpp"

namespace {

using namespace std::chrono_literals;
using tutti::ProcessSet;
using Clock = std::chrono::steady_clock;

void compute_for(Clock::duration duration) {
    const auto end = Clock::now() + duration;
    while (Clock::now() < end) continue;
}

template <class Call>
double microseconds_in(Call call) {
    const auto start = Clock::now();
    call();
    return std::chrono::duration<double, std::micro>(Clock::now() - start).count();
}

/// Rank 0's microseconds in each of a series of small allreduces, to all of which the others come late.
std::vector<double> time_late_calls(const ProcessSet& world, int calls, Clock::duration lateness) {
    std::array<float, 2> data{};
    std::vector<double> times(calls);
    world.barrier().get();
    for (double& time : times) {
        if (world.rank() != 0) compute_for(lateness);
        time = microseconds_in([&] { world.allreduce(data).get(); });
    }
    return times;
}

/// Short waits come first, since they may teach a rank to spin for longer.
void idle(const ProcessSet& world) {
    time_late_calls(world, 40, 5ms);
    if (world.rank() != 0) std::this_thread::sleep_for(3s);
    const std::clock_t before = std::clock();
    world.barrier().get();
    const double seconds = static_cast<double>(std::clock() - before) / CLOCKS_PER_SEC;
    if (world.rank() == 0) std::printf("A wait of 3 s: %.2f%% of a core\n", 100 * seconds / 3);
}

/// While it lives, the thread that made it stays on its present processor, together with a thread that never rests.
class BusyNeighbour {
public:
    BusyNeighbour() {
        cpu_set_t here{};
        CPU_SET(::sched_getcpu(), &here);
        if (::sched_getaffinity(0, sizeof allowed_, &allowed_) != 0 ||
            ::sched_setaffinity(0, sizeof here, &here) != 0) {
            throw std::system_error(errno, std::generic_category(), "cannot bind a thread");
        }
        thread_ = std::jthread([](const std::stop_token& token) {
            while (!token.stop_requested()) continue;
        });
    }
    BusyNeighbour(const BusyNeighbour&) = delete;
    BusyNeighbour& operator=(const BusyNeighbour&) = delete;
    ~BusyNeighbour() { ::sched_setaffinity(0, sizeof allowed_, &allowed_); }

private:
    cpu_set_t allowed_{};
    std::jthread thread_;
};

void shared_core(const ProcessSet& world) {
    const auto measure = [&] { return time_late_calls(world, 1000, 100us); };
    if (world.rank() != 0) {
        measure();
        measure();
        return;
    }
    const auto report = [](const char* label, std::vector<double> times) {
        std::ranges::sort(times);
        const double mean = std::reduce(times.begin(), times.end()) / static_cast<double>(times.size());
        const auto percentile = [&](std::size_t percent) { return times[times.size() * percent / 100]; };
        std::printf("  %-38s %10.1f %10.1f %10.1f %10.1f\n", label, mean, percentile(50), percentile(90),
                    percentile(99));
    };
    std::printf("%-40s %10s %10s %10s %10s\n", "A call whose peer is 100 us late, in us", "mean", "median", "90%",
                "99%");
    report("alone on its core", measure());
    const BusyNeighbour neighbour;
    report("beside a busy thread", measure());
}

/// The share that is done is the share of an awaited call's time that the slower rank need not wait after the sleep.
void overlap_at(const ProcessSet& world, std::size_t kib) {
    constexpr int turns = 41;
    const std::vector<float> in((kib << 10) / sizeof(float));
    std::vector<float> out(in.size());
    std::vector<double> awaited(turns);
    std::vector<double> starting(turns);
    std::vector<double> left(turns);
    for (int turn = 0; turn < turns; ++turn) {
        std::vector<double> run(20);
        for (double& time : run) time = microseconds_in([&] { world.allreduce(in, out).get(); });
        awaited[turn] = benchmark::median(run);
        tutti::Future<> future;
        starting[turn] = microseconds_in([&] { future = world.allreduce(in, out); });
        std::this_thread::sleep_for(3ms);
        left[turn] = microseconds_in([&] { future.get(); });
    }
    for (std::vector<double>* times : {&awaited, &starting, &left}) {
        world.allreduce(*times, {.op = tutti::Op::max}).get();
    }
    if (world.rank() != 0) return;
    const double whole = benchmark::median(awaited);
    const auto percent_done = [&](double wait) { return 100 * std::max(0.0, 1 - wait / whole); };
    const auto good_turns = std::ranges::count_if(left, [&](double wait) { return percent_done(wait) >= 80; });
    std::printf("  %34zu KiB %10.1f %10.1f %10.1f %9.0f%%   %td of %d\n", kib, whole, benchmark::median(starting),
                benchmark::median(left), percent_done(benchmark::median(left)), good_turns, turns);
}

void overlap(const ProcessSet& world) {
    if (world.rank() == 0) {
        std::printf("%-40s %10s %10s %10s %10s   %s\n", "An allreduce and a sleep of 3 ms, in us", "awaited",
                    "to start", "left", "done", "turns with 80% done");
    }
    for (const std::size_t kib : {256, 512, 1024, 2048, 4000, 4096}) overlap_at(world, kib);
}

}  // namespace

int main(int count, char** arguments) {
    const std::map<std::string, void (*)(const ProcessSet&)> measurements{
        {"idle", idle}, {"shared-core", shared_core}, {"overlap", overlap}};
    std::vector<std::string> names(arguments + 1, arguments + count);
    if (names.empty()) names = {"idle", "shared-core", "overlap"};
    const tutti::Runtime runtime;
    const auto is_known = [&](const std::string& name) { return measurements.contains(name); };
    if (runtime.world().size() != 2 || !std::ranges::all_of(names, is_known)) {
        std::fputs("usage: tutti run -n 2 waiting [idle|shared-core|overlap]...\n", stderr);
        return 2;
    }
    for (const std::string& name : names) measurements.at(name)(runtime.world());
}
