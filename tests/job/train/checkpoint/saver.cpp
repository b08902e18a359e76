// Usage: saver FOLDER VICTIM MICROSECONDS foreground|background
//
// Checks the checkpoint in FOLDER, prints its step, and saves further steps. That long after the first of them, rank
// VICTIM gets SIGKILL, or every rank if VICTIM is "all". With "none" it ends there. With "exit" it calls `exit` as soon
// as `save` has returned. With "alone" only rank 0 saves, and all return.
#include <tutti/train/checkpoint.hpp>
#include <tutti/tutti.hpp>

#include <unistd.h>

#include <algorithm>
#include <csignal>
#include <cstdlib>
#include <iostream>
#include <thread>

using namespace tutti;

namespace {

Task<int> save_until_killed(ProcessSet world, std::string folder, std::string victim, std::chrono::microseconds delay,
                            bool background) {
    constexpr std::size_t total_rows = 100'000;
    const Share share = world.share_of(total_rows);
    std::vector<std::int64_t> weights(20'000);
    std::vector<std::int64_t> rows(share.count);
    train::Checkpoint checkpoint(world);
    checkpoint.add("weights", weights);
    checkpoint.add_shard("rows", rows, share.offset, total_rows);

    const std::optional<std::int64_t> loaded = co_await checkpoint.load(folder);
    const std::int64_t first = loaded.value_or(0);
    const bool is_whole = co_await world.all(std::ranges::count(weights, first) == std::ssize(weights) &&
                                             std::ranges::count(rows, first) == std::ssize(rows));
    if (!is_whole) co_return 1;
    if (world.rank() == 0) std::cout << "loaded " << first << '\n' << std::flush;

    for (std::int64_t step = first + 1;; ++step) {
        std::ranges::fill(weights, step);
        std::ranges::fill(rows, step);
        if (victim == "alone" && world.rank() > 0) co_return 0;
        co_await checkpoint.save(folder, step, {.background = background});
        if (victim == "alone") co_return 0;
        if (victim == "exit") std::exit(0);
        std::ranges::fill(weights, -1);
        std::ranges::fill(rows, -1);
        co_await checkpoint.finish_saving();
        if (world.rank() == 0) std::cout << "saved " << step << '\n' << std::flush;
        if (victim == "none") co_return 0;
        if (step > first + 1 || (victim != "all" && victim != std::to_string(world.rank()))) continue;
        std::thread([delay] {
            std::this_thread::sleep_for(delay);
            ::kill(::getpid(), SIGKILL);
        }).detach();
    }
}

}  // namespace

int main(int argc, char** argv) {
    if (argc != 5) return 2;
    return run(save_until_killed, std::string(argv[1]), std::string(argv[2]),
               std::chrono::microseconds(std::stol(argv[3])), argv[4] == std::string("background"));
}
