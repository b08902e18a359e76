// Usage: endurance [OPERATIONS]
//
// The resident memory of the most burdened rank, after each tenth of 10 million small operations of several kinds.
#include <tutti/tutti.hpp>

#include <array>
#include <cstdio>
#include <string>
#include <vector>

#include "memory.hpp"

namespace {

constexpr int operations_in_turn = 10;

void take_turn(const tutti::ProcessSet& world, int turn) {
    const int size = world.size();
    const std::vector<int> in(size, turn);
    std::vector<int> out(size);
    std::array<float, 16> data{};
    world.allreduce(data).get();
    world.allreduce(data, {.op = tutti::Op::max, .name = "turn " + std::to_string(turn)}).get();
    world.broadcast(data, {.root = turn % size}).get();
    world.reduce(in, out, {.root = turn % size}).get();
    world.alltoall(in, out).get();
    world.allgather_ragged(std::span(in).first(world.rank())).get();
    world.allgather_value(turn).get();
    world.barrier().get();
    tutti::Future<> received = world.receive(out, (world.rank() + size - 1) % size, {.tag = turn});
    world.send(in, (world.rank() + 1) % size, {.tag = turn}).get();
    received.get();
}

tutti::Task<> endure(tutti::ProcessSet world, int operations) {
    for (int tenth = 1, turn = 0; tenth <= 10; ++tenth) {
        for (; turn < operations / operations_in_turn / 10 * tenth; ++turn) take_turn(world, turn);
        std::array held{benchmark::mebibytes_of("RssAnon:"), benchmark::mebibytes_of("RssShmem:")};
        co_await world.allreduce(held, {.op = tutti::Op::max});
        if (world.rank() != 0) continue;
        std::printf("  after %10d operations %7.2f MiB private %6.2f MiB shared\n", turn * operations_in_turn, held[0],
                    held[1]);
    }
}

}  // namespace

int main(int argc, char** argv) { return tutti::run(endure, argc > 1 ? std::stoi(argv[1]) : 10'000'000); }
