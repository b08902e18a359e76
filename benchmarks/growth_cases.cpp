// Each case makes many of one thing, in the order that is hardest for the library, and then gets rid of them.
#include "growth_cases.hpp"

#include <tutti/train.hpp>
#include <tutti/train/named.hpp>

#include <spawn.h>
#include <sys/wait.h>
#include <unistd.h>

#include <array>
#include <fstream>
#include <latch>
#include <stdexcept>
#include <string>
#include <thread>
#include <vector>

namespace benchmark {

namespace {

using namespace tutti;
using Futures = std::vector<Future<>>;

void get_all(Futures& futures) {
    for (Future<>& future : futures) future.get();
}

std::span<float> element(std::vector<float>& data, int index) { return std::span(data).subspan(index, 1); }

std::vector<ProcessSet> make_sets(const GrowthRank& rank) {
    std::vector<ProcessSet> sets;
    sets.reserve(rank.count);
    while (std::ssize(sets) < rank.count) sets.push_back(rank.world.duplicate());
    return sets;
}

// Operations and sets.

void operations(const GrowthRank& rank) {
    std::vector<float> data(rank.count);
    Futures futures(rank.count);
    rank.in_turn([&] {
        for (int index = 0; index < rank.count; ++index) futures[index] = rank.world.allreduce(element(data, index));
    });
    get_all(futures);
}

/// The late rank is late in proportion, and at both sizes for long enough that the other asks the coordinator.
void waiting_sets(const GrowthRank& rank) {
    std::vector<ProcessSet> sets = make_sets(rank);
    Futures futures(rank.count);
    rank.in_turn([&] {
        if (rank.world.rank() == 1) std::this_thread::sleep_for(std::chrono::microseconds(300) * rank.count);
        for (int turn = 0; turn < rank.count; ++turn) futures[turn] = sets[rank.opposed(turn)].barrier();
        sets.clear();
    });
    get_all(futures);
}

/// They come in batches, or the time would be that of the two ranks' waiting for each other.
void dropped_sets(const GrowthRank& rank) {
    Futures futures(100);
    for (int made = 0; made < rank.count; made += static_cast<int>(futures.size())) {
        for (Future<>& future : futures) future = rank.world.duplicate().barrier();
        get_all(futures);
    }
}

/// They are still there when the ranks leave, one after the other.
void kept_sets(const GrowthRank& rank) {
    const std::vector<ProcessSet> sets = make_sets(rank);
    for (const ProcessSet& set : sets) set.barrier().get();
    rank.in_turn([&] { rank.runtime.leave(); });
}

void failed_sets(const GrowthRank& rank) {
    const std::vector<ProcessSet> sets = make_sets(rank);
    Futures futures(rank.count);
    rank.in_turn([&] {
        for (int turn = 0; turn < rank.count; ++turn) {
            if (rank.world.rank() == 1) sets[rank.opposed(turn)].abort("on purpose");
            futures[turn] = sets[rank.opposed(turn)].barrier();
        }
    });
    for (Future<>& future : futures) {
        try {
            future.get();
        } catch (const Error& error) {
            if (error.code() != Errc::aborted) throw;
        }
    }
}

void grouped_buffers(const GrowthRank& rank) {
    std::vector<float> data(rank.count);
    std::vector<std::span<float>> buffers(rank.count);
    for (int index = 0; index < rank.count; ++index) buffers[index] = element(data, rank.opposed(index));
    rank.world.allreduce_grouped(buffers).get();
}

void mapped_buffers(const GrowthRank& rank) {
    std::vector<MappedVector<float>> buffers(rank.count);
    for (MappedVector<float>& buffer : buffers) buffer.resize(256);
    for (int index = 0; index < rank.count; index += 2) buffers[index] = MappedVector<float>();
}

// Messages.

/// Each has a tag of its own, and all the ends of rank 0 wait.
template <bool SendsFirst>
void messages(const GrowthRank& rank) {
    std::vector<float> data(rank.count);
    Futures futures(rank.count);
    const int peer = 1 - rank.world.rank();
    rank.in_turn([&] {
        for (int turn = 0; turn < rank.count; ++turn) {
            const int tag = rank.opposed(turn);
            futures[turn] = SendsFirst == (peer == 1) ? rank.world.send(element(data, tag), peer, {.tag = tag})
                                                      : rank.world.receive(element(data, tag), peer, {.tag = tag});
        }
    });
    get_all(futures);
}

void cancelled_receives(const GrowthRank& rank) {
    std::vector<float> data(rank.count);
    Futures futures(rank.count);
    for (int index = 0; index < rank.count; ++index)
        futures[index] = rank.world.receive(element(data, index), 1 - rank.world.rank());
    while (!futures.empty()) futures.pop_back();
    rank.turns.arrive_and_wait();  // a rank that left earlier would fail the other's receives
}

// Futures and tasks.

void callbacks(const GrowthRank& rank) {
    const auto done = std::make_shared<std::latch>(rank.count);
    rank.in_turn([&] {
        for (int turn = 0; turn < rank.count; ++turn) {
            rank.world.barrier().then([done](Future<> barrier) {
                barrier.get();
                done->count_down();
            });
        }
    });
    done->wait();
}

void failure_waits(const GrowthRank& rank) {
    Futures futures(rank.count);
    for (Future<>& future : futures) future = rank.world.when_failed();
    while (!futures.empty()) futures.pop_back();
}

/// One `when_any` of many promises, and many of one.
void when_any_members(const GrowthRank& rank) {
    std::vector<Promise> promises(rank.count);
    Futures futures(rank.count);
    for (int index = 0; index < rank.count; ++index) futures[index] = promises[index].future();
    std::vector<Future<std::size_t>> firsts;
    firsts.push_back(when_any(futures));
    for (int turn = 0; turn < rank.count; ++turn) firsts.push_back(when_any(futures.back()));
    for (Promise& promise : promises) promise.fulfil();
    for (Future<std::size_t>& first : firsts) first.get();
}

Task<> exchange(ProcessSet set, int tag) {
    const std::array<float, 1> out{};
    std::array<float, 1> in{};
    Future<> sent = set.send(out, 1 - set.rank(), {.tag = tag});
    co_await set.receive(in, 1 - set.rank(), {.tag = tag});
    co_await sent;
}

void when_all_tasks(const GrowthRank& rank) {
    std::vector<Task<>> tasks;
    tasks.reserve(rank.count);
    for (int turn = 0; turn < rank.count; ++turn) tasks.push_back(exchange(rank.world, rank.opposed(turn)));
    rank.runtime.run(when_all(tasks));
}

/// The first half has begun when leaving destroys them.
void spawned_tasks(const GrowthRank& rank) {
    for (int turn = 0; turn < rank.count; ++turn) {
        rank.runtime.spawn(sleep_for(std::chrono::hours(1)));
        if (turn == rank.count / 2) rank.runtime.run(sleep_for(std::chrono::milliseconds(1)));
    }
}

void offloads(const GrowthRank& rank) {
    Futures futures(rank.count);
    for (Future<>& future : futures) future = offload([] {});
    get_all(futures);
    rank.world.barrier().get();  // either rank may have run them
}

// The training library.

void names(const GrowthRank& rank) {
    const train::NamedCollectives named(rank.world);
    std::vector<float> data(rank.count);
    Futures futures(rank.count);
    for (int turn = 0; turn < rank.count; ++turn) {
        const int index = rank.opposed(turn);
        futures[turn] = index % 2 == 0 ? named.allreduce(std::to_string(index), element(data, index))
                                       : named.broadcast(std::to_string(index), element(data, index));
    }
    get_all(futures);
}

/// Rank 0's names wait through a round for each, since rank 1 awaits each before it submits the next.
void waiting_names(const GrowthRank& rank) {
    const train::NamedCollectives named(rank.world);
    std::vector<float> data(rank.count);
    Futures futures;
    rank.in_turn([&] {
        for (int index = 0; index < rank.count; ++index) {
            Future<> future = named.allreduce(std::to_string(index), element(data, index));
            if (rank.world.rank() == 0) {
                futures.push_back(std::move(future));
            } else {
                future.get();
            }
        }
    });
    get_all(futures);
}

template <bool InGroups>
void parameters(const GrowthRank& rank) {
    std::vector<float> data(rank.count);
    train::Trainer trainer(rank.world, {}, [](std::int64_t /*step*/) {});
    std::vector<train::Parameter> added;
    for (int index = 0; index < rank.count; ++index) {
        const std::string group = InGroups ? std::to_string(index / 2) : "";
        added.push_back(trainer.add(std::to_string(index), element(data, index), {.group = group}));
    }
    rank.runtime.run(trainer.start());
    for (const train::Parameter& parameter : added) trainer.ready(parameter);
    rank.runtime.run(trainer.step());
}

void checkpoint_tensors(const GrowthRank& rank) {
    std::vector<float> data(rank.count);
    train::Checkpoint checkpoint(rank.world);
    for (int index = 0; index < rank.count; ++index) checkpoint.add_own(std::to_string(index), element(data, index));
    rank.runtime.run(checkpoint.save(rank.folder, 1));
    rank.runtime.run(checkpoint.load(rank.folder));
}

void metrics(const GrowthRank& rank) {
    train::Metrics totals(rank.world);
    for (int index = 0; index < rank.count; ++index) totals.add_sum(std::to_string(index), 1);
    rank.runtime.run(totals.reduce());
}

// Traces.

/// `tutti trace` reads a trace in which eight ranks wait in each collective.
void trace_slices(const GrowthRank& rank) {
    if (rank.world.rank() != 0) return;
    std::string path = rank.folder / "trace.json";
    {
        std::ofstream file(path);
        file << R"([{"ph":"M","pid":0,"name":"tutti_trace","args":{"format":1}})";
        for (int slice = 0; slice < rank.count; ++slice) {
            const int process = 1 + slice / 2 % 8;
            const std::int64_t number = slice / 16;
            file << R"(,{"ph":"B","tid":1,"pid":)" << process << R"(,"ts":)" << 20 * number + process << R"(,"cat":")"
                 << (slice % 2 == 0 ? "operation" : "wait") << R"(","name":"barrier","args":{"id":"1","set":"0-7",)"
                 << R"("members":8,"number":)" << number << R"(}},{"ph":"E","tid":1,"pid":)" << process << R"(,"ts":)"
                 << 20 * number + 10 << "}\n";
        }
        file << ']';
    }
    std::array<std::string, 4> words{"sh", "-c", R"(exec tutti trace "$0" >/dev/null)", path};
    const std::array<char*, 5> arguments{words[0].data(), words[1].data(), words[2].data(), words[3].data()};
    pid_t child = 0;
    int status = -1;
    if (::posix_spawnp(&child, "sh", nullptr, nullptr, arguments.data(), environ) == 0) ::waitpid(child, &status, 0);
    if (status != 0) throw std::runtime_error("`tutti trace` has failed");
}

constexpr auto cases = std::to_array<GrowthCase>({
    {"operations", 15'000, operations},
    {"waiting_sets", 800, waiting_sets},
    {"dropped_sets", 2000, dropped_sets},
    {"kept_sets", 1000, kept_sets},
    {"failed_sets", 1000, failed_sets},
    {"grouped_buffers", 50'000, grouped_buffers},
    {"mapped_buffers", 10'000, mapped_buffers},
    {"pending_sends", 5000, messages<true>},
    {"pending_receives", 5000, messages<false>},
    {"cancelled_receives", 5000, cancelled_receives},
    {"callbacks", 2000, callbacks},
    {"failure_waits", 30'000, failure_waits},
    {"when_any_members", 10'000, when_any_members},
    {"when_all_tasks", 3000, when_all_tasks},
    {"spawned_tasks", 10'000, spawned_tasks},
    {"offloads", 5000, offloads},
    {"names", 3000, names},
    {"waiting_names", 1500, waiting_names},
    {"parameters", 3000, parameters<false>},
    {"grouped_parameters", 3000, parameters<true>},
    {"checkpoint_tensors", 1000, checkpoint_tensors},
    {"metrics", 5000, metrics},
    {"trace_slices", 5000, trace_slices},
});

}  // namespace

std::span<const GrowthCase> growth_cases() { return cases; }

}  // namespace benchmark
