// Ways in which a set or a rank ends, or only seems to.
#include <tutti/train/named.hpp>

#include <unistd.h>

#include <algorithm>
#include <csignal>
#include <cstdlib>
#include <optional>
#include <random>
#include <stdexcept>

#include "exercise.hpp"
#include "rank.hpp"

namespace faults {

/// The last rank stops itself inside an operation, and rank 0 aborts once there is a file "stopped". With the argument
/// "ahead", rank 0 has by then finished a gather in which rank 1 still waits for the last.
void abort_beside_stopped(const Arguments& arguments) {
    tutti::Runtime runtime;
    const tutti::ProcessSet world = runtime.world();
    const tutti::ProcessSet set = world.duplicate();
    exercise_all(world);
    world.barrier().get();
    if (set.rank() == set.size() - 1) await_file("go");
    say("is ready");
    say("heard: " + require_error(tutti::Errc::aborted, [&] {
            if (arguments.at(0) == "ahead") {
                if (set.rank() == set.size() - 1) std::raise(SIGSTOP);
                Exercise(set, {.kind = Exercise::Kind::gather, .block = 1, .salt = 1}).finish();
            }
            Exercise lent(set, {.kind = Exercise::Kind::alltoall, .block = 500'000, .memory = Memory::own_pages});
            if (set.rank() == set.size() - 1 && arguments.at(0) != "ahead") std::raise(SIGSTOP);
            Exercise reduced(set, {.block = 500'000});
            if (set.rank() == 0) {
                await_file("stopped");
                set.abort("the loss is NaN");
            }
            lent.finish();
            reduced.finish();
        }));
    exercise_all(world);
    runtime.leave();
}

/// Rank 1 throws, with operations unfinished on two sets if the argument is "busy". The others wait on a third.
void throw_on_one(const Arguments& arguments) {
    const tutti::Runtime runtime;
    const tutti::ProcessSet world = runtime.world();
    const tutti::ProcessSet twin = world.duplicate();
    const tutti::ProcessSet third = world.duplicate();
    exercise_all(world);
    if (world.rank() == 1) {
        std::optional<Exercise> one;
        std::optional<Exercise> other;
        if (arguments.at(0) == "busy") {
            one.emplace(world, Exercise::Plan{.block = 500'000});
            other.emplace(twin, Exercise::Plan{.kind = Exercise::Kind::alltoall});
        }
        throw std::runtime_error("its own error");
    }
    Exercise(third, {.block = 500'000}).finish();
}

/// Each rank drops the same sets in an order of its own, while their operations run. Odd ranks keep some beyond the
/// runtime.
void drop_sets(const Arguments& /*arguments*/) {
    std::vector<std::optional<tutti::ProcessSet>> sets;
    tutti::Runtime runtime;
    const tutti::ProcessSet world = runtime.world();
    std::vector<std::vector<int>> buffers(12, std::vector(100'000, 1));
    std::vector<tutti::Future<>> sums;
    for (std::vector<int>& buffer : buffers) {
        const tutti::ProcessSet parent = sets.size() % 3 == 0 ? world : *sets.back();
        sums.push_back(sets.emplace_back(parent.duplicate())->allreduce(buffer));
    }
    std::ranges::shuffle(sets, std::mt19937(world.rank()));
    while (std::ssize(sets) > world.rank() % 2 * 4) sets.pop_back();
    for (tutti::Future<>& sum : sums) sum.get();
    for (const std::vector<int>& buffer : buffers)
        require(buffer == std::vector(buffer.size(), world.size()), "a dropped set's operation gives its sum");
    runtime.leave();
}

/// Ends straight after one operation, of the kind that the first argument numbers: by returning, or by `exit` inside a
/// coroutine.
void end_at_once(const Arguments& arguments) {
    tutti::Runtime runtime;
    const auto last_step = [](tutti::ProcessSet world, Exercise::Kind kind, bool exits) -> tutti::Task<> {
        Exercise last(world, {.kind = kind});
        co_await last.finish_on_loop();
        if (!exits) co_return;
        say("is done");
        std::exit(0);
    };
    const auto kind = static_cast<Exercise::Kind>(std::stoi(arguments.at(0)));
    runtime.run(last_step(runtime.world(), kind, arguments.at(1) == "exit"));
}

/// Calls `exit` while an offloaded function runs for ever. The runtime is "static" or "local".
void exit_beside_offload(const Arguments& arguments) {
    static std::optional<tutti::Runtime> lasting;
    std::optional<tutti::Runtime> local;
    const tutti::ProcessSet world = (arguments.at(0) == "static" ? lasting : local).emplace().world();
    const tutti::Future<> endless = tutti::offload([] {
        while (true) ::pause();
    });
    exercise_all(world);
    say("is done");
    std::exit(0);
}

/// The rank that the first argument names computes on the loop's thread for so many seconds, with an operation pending.
void compute_for_long(const Arguments& arguments) {
    tutti::Runtime runtime;
    const auto compute = [](tutti::ProcessSet world, int busy_rank, std::chrono::seconds span) -> tutti::Task<> {
        Exercise pending(world, {});
        const auto end = std::chrono::steady_clock::now() + span;
        while (world.rank() == busy_rank && std::chrono::steady_clock::now() < end) {
        }
        co_await pending.finish_on_loop();
        exercise_all(world);
    };
    runtime.run(compute(runtime.world(), std::stoi(arguments.at(0)), std::chrono::seconds(std::stoi(arguments.at(1)))));
    runtime.leave();
}

/// The last rank is killed with one name under way and one that it has not submitted.
void lose_among_names(const Arguments& /*arguments*/) {
    const tutti::Runtime runtime;
    const tutti::ProcessSet world = runtime.world();
    const tutti::train::NamedCollectives named(world);
    std::vector<int> large(2'000'000, 1);
    std::vector<int> small(3, 1);
    named.allreduce("small", small).get();
    say("is ready");
    if (world.rank() == world.size() - 1) await_file("go");
    tutti::Future<> under_way = named.allreduce("large", large);
    if (world.rank() == world.size() - 1) std::raise(SIGKILL);
    say("heard: " + require_error(tutti::Errc::peer_lost, [&] { named.allreduce("small", small).get(); }));
    try {
        under_way.get();
        require(large == std::vector(large.size(), world.size()), "a name that succeeds has the sum");
    } catch (const tutti::Error& error) {
        require(error.ranks() == std::vector{world.size() - 1}, std::string("the victim is blamed: ") + error.what());
    }
    require_error(tutti::Errc::peer_lost, [&] { named.allreduce("later", small).get(); });
}

}  // namespace faults
