// Usage: snapshot FOLDER [MEBIBYTES]
//
// Prints how long a background save pauses the slowest rank, as a multiple of one memcpy of that rank's state into
// memory that is in use already: for the first save of a Checkpoint, and for later ones. Each rank has 256 MiB, or
// MEBIBYTES, in 64 shards.
#include <tutti/train/checkpoint.hpp>

#include <cstdio>
#include <cstring>
#include <string>

#include "timing.hpp"

namespace {

/// Of the slowest rank, in milliseconds.
template <class Call>
double time_once(const tutti::ProcessSet& world, Call call) {
    world.barrier().get();
    const auto start = std::chrono::steady_clock::now();
    call();
    const std::chrono::duration<double, std::milli> time = std::chrono::steady_clock::now() - start;
    return world.allreduce_value(time.count(), {.op = tutti::Op::max}).get();
}

struct Pauses {
    void print(const char* title) const {
        std::printf("%-12s %7.1f ms, %.2f times one copy (from %.2f to %.2f)\n", title, benchmark::median(times),
                    benchmark::median(ratios), std::ranges::min(ratios), std::ranges::max(ratios));
    }

    std::vector<double> times;
    std::vector<double> ratios;
};

}  // namespace

int main(int argc, char** argv) {
    if (argc != 2 && argc != 3) return 2;
    constexpr std::size_t shards = 64;
    const std::size_t count = ((argc == 3 ? std::stoul(argv[2]) : 256) << 20) / sizeof(float) / shards;
    tutti::Runtime runtime;
    const tutti::ProcessSet world = runtime.world();
    std::vector<float> state(shards * count, 1);
    std::vector<float> copy(state.size(), 2);

    Pauses first;
    Pauses later;
    std::int64_t step = 0;
    for (int turn = 0; turn < 7; ++turn) {
        tutti::train::Checkpoint checkpoint(world);
        for (std::size_t shard = 0; shard < shards; ++shard) {
            checkpoint.add_shard(std::to_string(shard), std::span(state).subspan(shard * count, count),
                                 world.rank() * count, world.size() * count);
        }
        for (Pauses* pauses : {&first, &later}) {
            const double copying =
                time_once(world, [&] { std::memcpy(copy.data(), state.data(), state.size() * sizeof(float)); });
            const double pause =
                time_once(world, [&] { runtime.run(checkpoint.save(argv[1], ++step, {.background = true})); });
            runtime.run(checkpoint.finish_saving());
            pauses->times.push_back(pause);
            pauses->ratios.push_back(pause / copying);
        }
    }
    if (world.rank() == 0) {
        first.print("First save");
        later.print("Later saves");
    }
    return copy == state ? 0 : 1;
}
