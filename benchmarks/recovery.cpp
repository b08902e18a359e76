// Usage: recovery VICTIM [MEBIBYTES]
//
// That rank is killed inside a stream of allreduces. Prints the milliseconds until the slowest survivor has its error,
// and until the slowest has finished an allreduce on the shrunk set. All ranks must share a kernel, and so a clock.
//
// With MEBIBYTES, the ranks run an elastic loop with that much state in shards. It prints the milliseconds from the
// kill until the slowest survivor has allocated and restored its new shards, and has made their backups.
#include <tutti/train.hpp>
#include <tutti/tutti.hpp>

#include <array>
#include <chrono>
#include <csignal>
#include <cstdio>
#include <numeric>
#include <stdexcept>
#include <string>
#include <thread>
#include <vector>

namespace {

using Clock = std::chrono::steady_clock;

double milliseconds_since(Clock::time_point moment) {
    return std::chrono::duration<double, std::milli>(Clock::now() - moment).count();
}

void kill_at(Clock::time_point moment) {
    std::this_thread::sleep_until(moment);
    std::raise(SIGKILL);
}

tutti::Task<int> recover(tutti::ProcessSet world, int victim) {
    std::vector<float> data(1 << 18);
    co_await world.allreduce(data);
    // The times count from this moment, so they include however late the victim is.
    const Clock::time_point kill = co_await world.broadcast_value(Clock::now() + std::chrono::milliseconds(300));
    std::jthread killer;
    if (world.rank() == victim) killer = std::jthread(kill_at, kill);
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

/// The body of the elastic loop. Its first call ends with the kill.
tutti::Task<> restore_shards(tutti::train::Elastic& elastic, int victim, std::size_t count, Clock::time_point& kill) {
    const tutti::ProcessSet& set = elastic.set();
    const tutti::Share share = set.share_of(count);
    std::vector<std::size_t> shard(share.count);
    tutti::train::Checkpoint state(set);
    state.add_shard("state", shard, share.offset, count);
    const std::int64_t step = co_await elastic.restore(state);
    if (step == 0) {
        std::iota(shard.begin(), shard.end(), share.offset);
        co_await elastic.commit(1);
        kill = co_await set.broadcast_value(Clock::now() + std::chrono::milliseconds(300));
        std::jthread killer;
        if (set.rank() == victim) killer = std::jthread(kill_at, kill);
        while (true) co_await set.barrier();
    }
    const double time = co_await set.allreduce_value(milliseconds_since(kill), {.op = tutti::Op::max});
    for (std::size_t index = 0; index < shard.size(); ++index) {
        if (shard[index] != share.offset + index) throw std::runtime_error("the restored state is wrong");
    }
    if (set.rank() == 0) std::printf("%.1f\n", time);
}

tutti::Task<> recover_shards(tutti::ProcessSet world, int victim, std::size_t mebibytes) {
    Clock::time_point kill;
    const auto body = [&](tutti::train::Elastic& elastic) {
        return restore_shards(elastic, victim, (mebibytes << 20) / sizeof(std::size_t), kill);
    };
    co_await tutti::train::run_elastic(world, body);
}

}  // namespace

int main(int argc, char** argv) {
    if (argc == 3) return tutti::run(recover_shards, std::stoi(argv[1]), std::stoul(argv[2]));
    return argc == 2 ? tutti::run(recover, std::stoi(argv[1])) : 2;
}
