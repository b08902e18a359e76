// One rank gives up operations in the middle, and at once frees or unmaps their buffers. A later touch of its own is a
// crash or AddressSanitizer's report, and a peer that goes on reading them has a wrong result.
#include <unistd.h>

#include <algorithm>
#include <csignal>
#include <fstream>
#include <stdexcept>
#include <thread>

#include "exercise.hpp"
#include "rank.hpp"

namespace faults {

namespace {

using Delay = std::chrono::microseconds;

/// Two operations, which run side by side where there are lanes.
struct Couple {
    Couple(const tutti::ProcessSet& set, const Exercise::Plan& plan)
        : first(set, plan),
          second(set, {Exercise::Kind::allreduce, plan.block / 2, plan.salt + 1, plan.memory, plan.timeout}) {}

    Exercise first;
    Exercise second;
};

tutti::Task<> own_and_await(tutti::ProcessSet set, Exercise::Plan plan) {
    Couple couple(set, plan);
    co_await couple.first.finish_on_loop();
    co_await couple.second.finish_on_loop();
}

tutti::Task<> destroy_after(tutti::Task<> task, Delay delay) {
    tutti::Task<> doomed = std::move(task);
    tutti::detail::Starter::start(doomed);
    co_await tutti::sleep_for(delay);
}

void give_up(tutti::Runtime& runtime, const tutti::ProcessSet& set, const std::string& way, Exercise::Plan plan) {
    const Delay delay(plan.salt * 337 % 1500);
    if (way == "coroutine") return runtime.run(destroy_after(own_and_await(set, plan), delay));
    if (way == "time-out") plan.timeout = std::chrono::milliseconds(1);
    try {
        Couple couple(set, plan);
        std::this_thread::sleep_for(delay);
        if (way == "exception") throw std::domain_error("the rank's own");
        if (way == "abort") set.abort("it has had enough");
        if (way == "drop") {
            couple.second.drop();
            return couple.first.drop();
        }
        couple.first.finish();
        couple.second.finish();
    } catch (const std::domain_error&) {  // NOLINT(bugprone-empty-catch): unwinding has done what is tested
    }
}

bool is_stopped(pid_t process) {
    std::string status;
    std::getline(std::ifstream("/proc/" + std::to_string(process) + "/stat"), status);
    return status.find(") T ") != std::string::npos;
}

bool are_all(std::span<const std::uint32_t> words, std::uint32_t value) {
    return std::ranges::all_of(words, [&](std::uint32_t word) { return word == value; });
}

}  // namespace

/// Arguments: the way to give up, and perhaps the words in a block.
void give_up_buffers(const Arguments& arguments) {
    const std::string& way = arguments.at(0);
    tutti::Runtime runtime;
    const tutti::ProcessSet world = runtime.world();
    // The first two kinds are those that lend, so they come again with another sort of memory.
    for (int round = 0; round < Exercise::kinds + 2; ++round) {
        const tutti::ProcessSet set = world.duplicate({.lanes = 1 + round / 2 % 3, .hierarchical = round % 4 < 3});
        const int quitter = round % world.size();
        const auto attempt = [&](int number) {
            const Exercise::Plan plan{.kind = static_cast<Exercise::Kind>(round % Exercise::kinds),
                                      .block = arguments.size() > 1 ? std::stoul(arguments[1]) : 100'000,
                                      .salt = static_cast<std::uint32_t>(round + 100 * number),
                                      .memory = static_cast<Memory>(round % 3)};
            if (set.rank() == quitter) {
                give_up(runtime, set, way, plan);
            } else {
                // Ever later, so that an attempt comes that does not finish in time.
                if (set.rank() == (quitter + 1) % set.size())
                    std::this_thread::sleep_for(std::chrono::milliseconds(number * number));
                runtime.run(own_and_await(set, plan));
            }
            set.barrier().get();
        };
        if (way == "drop") {
            attempt(0);
        } else {
            require_error(way == "time-out" ? tutti::Errc::timeout : tutti::Errc::aborted, [&] {
                for (int number = 0; number < 40; ++number) attempt(number);
            });
        }
        world.barrier().get();
    }
    exercise_all(world);
    runtime.leave();
}

/// Rank 1 freezes inside large operations. Rank 0 times out and then wakes it, or else kills it, and watches its own
/// buffers. Arguments: `time-out` or `kill`.
void freeze_in_transfers(const Arguments& arguments) {
    constexpr std::size_t count = 5 << 20;  // more than RDMA can read from a rank that has frozen
    constexpr std::uint32_t reused = 0xdeadbeef;
    const bool kills = arguments.at(0) == "kill";
    const tutti::Runtime runtime;
    const tutti::ProcessSet world = runtime.world();
    const tutti::ProcessSet set = world.duplicate();
    const pid_t frozen = world.broadcast_value(::getpid(), {.root = 1}).get();
    Exercise(world, {.block = count / 8}).finish();

    const Words memory(2 * count, Memory::own_pages);
    std::ranges::fill(memory.all(), 1);
    while (world.rank() == 0 && !is_stopped(frozen)) std::this_thread::sleep_for(std::chrono::milliseconds(1));
    const std::chrono::milliseconds timeout(world.rank() == 0 && !kills ? 100 : 50'000);
    tutti::Future<> sum = set.allreduce(memory.all().first(count), {.timeout = timeout});
    tutti::Future<> copy = set.broadcast(memory.all().last(count), {.root = 1, .timeout = timeout});
    if (world.rank() == 1) std::raise(SIGSTOP);
    if (world.rank() == 0 && kills) ::kill(frozen, SIGKILL);
    const tutti::Errc due = kills ? tutti::Errc::peer_lost : tutti::Errc::timeout;
    require_error(due, [&] { sum.get(); });
    require_error(due, [&] { copy.get(); });

    std::ranges::fill(memory.all(), reused);
    if (kills) {
        std::this_thread::sleep_for(std::chrono::milliseconds(100));
    } else {
        if (world.rank() == 0) ::kill(frozen, SIGCONT);
        Exercise(world, {.block = count / 8}).finish();
    }
    require(are_all(memory.all(), reused), "nothing writes to the buffers of an operation that has failed");
}

/// Arguments: `send` or `allreduce`, and the bytes.
void move_once(const Arguments& arguments) {
    const tutti::Runtime runtime;
    const tutti::ProcessSet world = runtime.world();
    std::vector<std::uint32_t> words(std::stoul(arguments.at(1)) / sizeof(std::uint32_t), world.rank() == 0 ? 5 : 2);
    const bool sends = arguments.at(0) == "send";
    (!sends ? world.allreduce(words) : world.rank() == 0 ? world.send(words, 1) : world.receive(words, 0)).get();
    require(are_all(words, sends ? 5 : 7), "the result is right");
}

}  // namespace faults
