#include "programs.hpp"

#include <tutti/train.hpp>
#include <tutti/tutti.hpp>

#include <algorithm>
#include <array>
#include <atomic>
#include <functional>
#include <string>
#include <thread>
#include <vector>

#include "trial.hpp"

namespace memory {

using tutti::Future;
using tutti::ProcessSet;
using tutti::Task;

namespace {

void expect(bool is_right) {
    if (!is_right) throw WrongResult();
}

/// Runs all steps even if some fail, as a program does that catches its errors, and then throws the first error.
void run_despite_errors(auto... steps) {
    std::exception_ptr first;
    const auto run_step = [&](auto step) {
        try {
            step();
        } catch (const tutti::Error& error) {
            if (!first || error.code() == tutti::Errc::mismatch) first = std::current_exception();
        }
    };
    (run_step(steps), ...);
    if (first) std::rethrow_exception(first);
}

/// Leaves the operation to tutti's threads for a while.
template <class T>
T get_later(Future<T> future) {
    std::this_thread::sleep_for(std::chrono::milliseconds(3));
    return future.get();
}

void sum_over(const ProcessSet& set) {
    std::array data{set.rank() + 1};
    set.allreduce(data).get();
    expect(data[0] == set.size() * (set.size() + 1) / 2);
}

std::string word_of(int rank) {
    return spared([&] { return std::string(40, static_cast<char>('a' + rank)); });
}

Task<> sum_in_task(ProcessSet set) {
    co_await tutti::sleep_for(std::chrono::milliseconds(0));
    const int sum = co_await set.allreduce_value(set.rank() + 1);
    expect(sum == 3);
}

Task<> sum_side_by_side(ProcessSet one, ProcessSet other) {
    co_await when_all(sum_in_task(one), sum_in_task(other));
    std::array barriers{one.barrier(), other.barrier()};
    co_await when_all(barriers);
}

Task<> rest() { co_await tutti::sleep_for(std::chrono::milliseconds(0)); }

Task<> restore_and_commit(tutti::train::Elastic& elastic, std::span<int> state) {
    tutti::train::Checkpoint kept(elastic.set());
    kept.add("state", state);
    co_await elastic.restore(kept);
    co_await elastic.commit(1);
}

}  // namespace

void one_sum(tutti::Runtime& runtime) { sum_over(runtime.world()); }

void collectives(tutti::Runtime& runtime) {
    const ProcessSet world = runtime.world();
    const int rank = world.rank();
    std::vector large = spared([] { return std::vector(70'000, 1); });
    std::array<std::array<int, 1>, 2> parts{};
    const std::array own{rank};
    run_despite_errors([&] { sum_over(world); },
                       [&] {
                           get_later(world.allreduce(large));
                           expect(std::ranges::count(large, 2) == std::ssize(large));
                       },
                       [&] {
                           world.allgather(own, parts).get();
                           expect(parts[1][0] == 1);
                       },
                       [&] {
                           parts = {{{1}, {2}}};
                           get_later(world.allreduce_grouped(parts));
                           expect(parts[0][0] == 2 && parts[1][0] == 4);
                       },
                       [&] {
                           std::array data{rank + 1};
                           world.allreduce(data, [](int left, int right) { return 10 * left + right; }).get();
                           expect(data[0] == 12);
                       },
                       [&] { expect(world.any(rank == 1).get()); }, [&] { world.barrier().get(); });
}

void ragged_and_values(tutti::Runtime& runtime) {
    const ProcessSet world = runtime.world();
    const int rank = world.rank();
    const std::array rows{7, 7, 7};
    const std::string word = word_of(rank);
    const auto join = [](const std::string& left, const std::string& right) { return left + right; };
    run_despite_errors(
        [&] { expect(get_later(world.allgather_ragged(std::span(rows).first(rank + 1))).values.size() == 3); },
        [&] { expect(world.alltoall_ragged(rows, {1, 2}).get().counts[1] == static_cast<std::size_t>(rank) + 1); },
        [&] { expect(world.broadcast_value(word, {.root = 1}).get() == word_of(1)); },
        [&] { expect(get_later(world.allgather_value(word)).front() == word_of(0)); },
        [&] { expect(world.allreduce_value(word, join).get().size() == 80); });
}

void messages(tutti::Runtime& runtime) {
    const ProcessSet world = runtime.world();
    const int other = 1 - world.rank();
    const std::string word = word_of(world.rank());
    const std::vector large = spared([] { return std::vector(1'100'000, 5); });  // more than the budget
    std::vector room = spared([&] { return std::vector(large.size(), 0); });
    {
        Future<> sent = world.send_value(word, other, {.tag = 1});
        expect(get_later(world.receive_value<std::string>(other, {.tag = 1})) == word_of(other));
        sent.get();
    }
    {
        Future<> sent = world.send(std::span(large).first(3), other);
        world.barrier().get();
        expect(world.receive_up_to(room, tutti::any_rank).get().count == 3 && room[2] == 5);
        sent.get();
        world.barrier().get();
    }
    {
        Future<> received = world.receive(room, other);
        get_later(world.send(large, other));
        received.get();
        expect(room.back() == 5);
    }
    Future<> unwanted = world.receive(room, other, {.tag = 2});
    if (!unwanted.cancel()) unwanted.get();
    world.barrier().get();
}

void new_sets(tutti::Runtime& runtime) {
    const ProcessSet world = runtime.world();
    run_despite_errors([&] { sum_over(world.duplicate()); }, [&] { sum_over(world.ordered_subset({1, 0})); },
                       [&] { sum_over(world.split(0, -world.rank()).get()); }, [&] { sum_over(world.host_set()); },
                       [&] { world.barrier().get(); });
}

void shrinking(tutti::Runtime& runtime) {
    const ProcessSet set = runtime.world().duplicate();
    Future<> failed = set.when_failed();
    if (set.rank() == 0) set.abort("it is time to shrink");
    try {
        set.barrier().get();
    } catch (const tutti::Error& error) {
        if (error.code() != tutti::Errc::aborted) throw;
    }
    failed.get();
    sum_over(set.shrink().get());
}

void futures_and_callbacks(tutti::Runtime& runtime) {
    const ProcessSet world = runtime.world();
    expect(tutti::offload([] { return 7; }).get() == 7);

    Future<> first = world.barrier();
    Future<> second = world.barrier();
    expect(when_any(first, second).get() < 2);
    first.get();
    second.get();

    tutti::Promise promise;
    Future<> called = promise.future();
    world.allreduce_value(1).then([world, promise = std::move(promise)](Future<int> sum) mutable {
        try {
            expect(sum.get() == 2);
            sum_over(world);
            promise.fulfil();
        } catch (...) {
            promise.fail(std::current_exception());
        }
    });
    called.get();
}

void tasks(tutti::Runtime& runtime) {
    const ProcessSet twin = spared([&] { return runtime.world().duplicate(); });
    runtime.spawn(rest());
    runtime.run(sum_side_by_side(runtime.world(), twin));
}

void named_collectives(tutti::Runtime& runtime) {
    const tutti::train::NamedCollectives named(runtime.world());
    std::array first{1};
    std::array second{2};
    Future<> one = named.allreduce("first", first);
    Future<> other = named.allreduce("second", second);
    one.get();
    other.get();
    expect(first[0] == 2 && second[0] == 4);
}

void checkpoint(tutti::Runtime& runtime) {
    std::array state{7};
    tutti::train::Checkpoint saved = spared([&] {
        tutti::train::Checkpoint made(runtime.world());
        made.add("state", state);
        return made;
    });
    const auto folder = [] { return spared([] { return std::filesystem::path("saved"); }); };
    runtime.run(saved.save(folder(), 3));
    state = {0};
    expect(runtime.run(saved.load(folder())) == 3 && state[0] == 7);
}

void training(tutti::Runtime& runtime) {
    const ProcessSet world = runtime.world();
    std::array weights{1.0F};
    tutti::train::Trainer trainer(world, {}, [](std::int64_t /*step*/) {});
    const tutti::train::Parameter parameter = trainer.add("weights", weights);
    runtime.run(trainer.start());
    parameter.gradient<float>()[0] = 4;
    trainer.ready(parameter);
    runtime.run(trainer.step());
    expect(trainer.steps() == 1);

    tutti::train::Metrics metrics(world);
    metrics.add_sum("rows", 3);
    expect(runtime.run(metrics.reduce()).begin()->second == 6);
}

void elastic_training(tutti::Runtime& runtime) {
    std::array state{7};
    const auto body = [&](tutti::train::Elastic& elastic) {
        return spared([&] { return restore_and_commit(elastic, state); });
    };
    runtime.run(tutti::train::run_elastic(runtime.world(), std::ref(body)));
    expect(state[0] == 7);
}

void large_exchanges(tutti::Runtime& runtime) {
    static std::array<int, 4'000'000> in;
    static std::array<int, 4'000'000> out;
    in.fill(1);
    for (int turn = 0; turn < 3; ++turn) {
        runtime.world().allreduce(in, out).get();
        expect(out.back() == 2);
    }
}

}  // namespace memory
