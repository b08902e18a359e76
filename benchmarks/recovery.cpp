// Usage: recovery VICTIM
//
// That rank is killed inside a stream of allreduces. Prints the milliseconds until the slowest survivor has its error,
// and until the slowest has finished an allreduce on the shrunk set. All ranks must share a kernel, and so a clock.
#include <tutti/tutti.hpp>

#include <array>
#include <chrono>
#include <csignal>
#include <cstdio>
#include <string>
#include <thread>
#include <vector>

namespace {

using Clock = std::chrono::steady_clock;

double milliseconds_since(Clock::time_point moment) {
    return std::chrono::duration<double, std::milli>(Clock::now() - moment).count();
}

tutti::Task<int> recover(tutti::ProcessSet world, int victim) {
    std::vector<float> data(1 << 18);
    co_await world.allreduce(data);
    // The times count from this moment, so they include however late the victim is.
    const Clock::time_point kill = co_await world.broadcast_value(Clock::now() + std::chrono::milliseconds(300));
    std::jthread killer;
    if (world.rank() == victim) {
        killer = std::jthread([kill] {
            std::this_thread::sleep_until(kill);
            std::raise(SIGKILL);
        });
    }
    try {
        while (true) co_await world.allreduce(data);
    } catch (const tutti::Error& error) {
        if (error.code() != tutti::Errc::peer_lost) throw;
    }
    std::array times{milliseconds_since(kill), 0.0};
    const tutti::ProcessSet survivors = co_await world.shrink();
    data.assign(data.size(), 1);
    co_await survivors.allreduce(data);
    times[1] = milliseconds_since(kill);

    co_await survivors.allreduce(times, {.op = tutti::Op::max});
    if (survivors.rank() == 0) std::printf("%.1f %.1f\n", times[0], times[1]);
    co_return data.back() == static_cast<float>(world.size() - 1) ? 0 : 1;
}

}  // namespace

int main(int argc, char** argv) { return argc == 2 ? tutti::run(recover, std::stoi(argv[1])) : 2; }
