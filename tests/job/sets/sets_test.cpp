// Making, using and dropping sets. It takes at least four ranks.
#include <array>
#include <cstdlib>
#include <functional>
#include <optional>

#include "job/sets/heap.hpp"
#include "job/sets/members.hpp"
#include "job/sets/numbers.hpp"
#include "support/job.hpp"

using namespace std::chrono_literals;
using namespace tutti;
using namespace tutti::test;

namespace {

template <class Test>
std::vector<int> ranks_where(const Job& job, Test test) {
    std::vector<int> ranks;
    for (int rank = 0; rank < job.size; ++rank) {
        if (test(rank)) ranks.push_back(rank);
    }
    return ranks;
}

std::vector<int> same_parity(const Job& job) {
    return ranks_where(job, [&](int rank) { return rank % 2 == job.rank % 2; });
}

/// Two ranks that share a host, and two that do not if there are several hosts.
std::array<std::array<int, 2>, 2> pairs_of(const Job& job) { return {{{0, 1}, {0, job.size - 1}}}; }

std::ptrdiff_t entries_in(const char* folder) { return std::distance(std::filesystem::directory_iterator(folder), {}); }

}  // namespace

// Making sets.

TEST_CASE("members meet in a subset however they list it, and the others need not call") {
    const Job job;
    if (job.rank == 1) check_members(job, job.world.subset({1, 3}), {1, 3});
    if (job.rank == 3) check_members(job, job.world.subset({3, 1}), {1, 3});
    CHECK(sum_over(job.world, 1) == job.size);
}

TEST_CASE("equal subsets meet in the order of their making, whatever is made between them") {
    const Job job;
    const ProcessSet first = job.world.subset({0, 3});
    if (job.rank == 0) (void)job.world.subset({0, 1});
    const ProcessSet second = job.world.subset({0, 3});
    if (!first.included()) return;
    std::array one{1};
    std::array ten{10};
    Future<> early = job.rank == 0 ? first.allreduce(one) : second.allreduce(ten);
    (job.rank == 0 ? second.allreduce(ten) : first.allreduce(one)).get();
    early.get();
    CHECK(one[0] == 2);
    CHECK(ten[0] == 20);
}

TEST_CASE("a duplicate has the same members and an order of its own") {
    const Job job;
    const ProcessSet twin = job.world.duplicate();
    Future<> waiting = job.rank == 0 ? job.world.barrier() : Future<>();
    check_members(job, twin, job.world.members());
    (job.rank == 0 ? std::move(waiting) : job.world.barrier()).get();
}

TEST_CASE("split groups the members by color") {
    const Job job;
    check_members(job, job.world.split(job.rank % 2 == 0 ? -7 : 1 << 30).get(), same_parity(job));
    check_members(job, job.world.split(0).get(), job.world.members());
    check_members(job, job.world.split(job.rank).get(), {job.rank});
}

TEST_CASE("equal splits give different sets, and may be awaited in any order") {
    const Job job;
    std::array futures{job.world.split(0), job.world.split(0)};
    const int first = job.rank % 2;
    const std::array sets{futures.at(first).get(), futures.at(1 - first).get()};
    CHECK(sum_over(sets.at(first), 1) == job.size);
    CHECK(sum_over(sets.at(1 - first), 2) == 2 * job.size);
}

TEST_CASE("a set of a set takes ranks of its parent, and outlives it") {
    const Job job;
    const ProcessSet inner = job.world.subset({1, 2, 3}).subset({0, 2});
    check_members(job, inner, {1, 3});
    check_members(job, inner.subset({1}), {3});
    check_members(job, inner.duplicate(), {1, 3});
    if (inner.included()) check_members(job, inner.split(inner.rank()).get(), {job.rank});
}

TEST_CASE("roots and peers are ranks in the set") {
    const Job job;
    const ProcessSet pair = job.world.subset({2, 3});
    if (!pair.included()) return;
    std::array data{job.rank};
    pair.broadcast(data, {.root = 1}).get();
    CHECK(data[0] == 3);
    CHECK(pair.broadcast_value(job.rank, {.root = 0}).get() == 2);
    Future<> sent = pair.send(std::span(&job.rank, 1), 1 - pair.rank());
    pair.receive(data, 1 - pair.rank()).get();
    sent.get();
    CHECK(data[0] == 5 - job.rank);
    pair.barrier().get();  // or the error could fail the other's message
    check_error(error_of(pair.broadcast(data, {.root = 3})), Errc::invalid_argument, {"root 3", "0 to 1"});
}

TEST_CASE("a set of one does everything alone") {
    const Job job;
    const ProcessSet self = job.world.subset({job.rank});
    const std::vector in{1, 2, job.rank};
    const auto check_copies = [&](auto call) {
        std::vector<int> out(in.size());
        call(out).get();
        CHECK(out == in);
    };
    check_copies([&](auto& out) { return self.allreduce(in, out, {.op = Op::average}); });
    check_copies([&](auto& out) { return self.reduce(in, out); });
    check_copies([&](auto& out) { return self.reduce_scatter(in, out); });
    check_copies([&](auto& out) { return self.allgather(in, out); });
    check_copies([&](auto& out) { return self.gather(in, out); });
    check_copies([&](auto& out) { return self.scatter(in, out); });
    check_copies([&](auto& out) { return self.alltoall(in, out); });
    CHECK(self.allgather_ragged(in).get().values == in);
    CHECK(self.alltoall_ragged(in, {3}).get().values == in);
    self.barrier().get();
}

TEST_CASE("a non-member may ask about a set, and its operations disturb nobody") {
    const Job job;
    const ProcessSet pair = job.world.subset({0, 1});
    if (!pair.included()) {
        CHECK(pair.rank_of(1) == 1);
        CHECK(pair.host_count() == 1);
        std::array data{1};
        const auto check_outsider = [&](auto attempt) {
            check_error(error_of(std::move(attempt)), Errc::invalid_argument,
                        {"rank " + std::to_string(job.rank), "not a member"});
        };
        check_outsider([&] { pair.rank(); });
        check_outsider([&] { pair.rank_of(job.rank); });
        check_outsider([&] { pair.host_index(); });
        check_outsider([&] { pair.local_rank(); });
        check_outsider([&] { pair.local_size(); });
        check_outsider([&] { pair.share_of(1); });
        check_outsider([&] { pair.host_set(); });
        check_outsider([&] { pair.cross_host_set(); });
        check_outsider(pair.allreduce(data));
        check_outsider(pair.send(data, 0));
        check_outsider(pair.split(0));
        check_outsider(pair.allgather_ragged(data));
        check_outsider(pair.broadcast_value(1));
        check_outsider(pair.any(true));
    }
    job.world.barrier().get();
    check_members(job, pair, {0, 1});
}

TEST_CASE("a bad list of ranks is refused, and does not count as a set") {
    const Job job;
    const auto check_list = [&](const ProcessSet& parent, const std::vector<int>& ranks, std::string_view part) {
        check_error(error_of([&] { parent.subset(ranks); }), Errc::invalid_argument, {part});
    };
    if (job.rank == 0) {
        check_list(job.world, {}, "empty");
        check_list(job.world, {1, 0, 1}, "rank 1 is listed twice");
        check_list(job.world, {0, -1}, "rank -1 is out of range");
        check_list(job.world, {job.size, 0}, "rank " + std::to_string(job.size) + " is out of range");
        check_list(job.world.subset({2, 3}), {2}, "rank 2 is out of range");
    }
    check_members(job, job.world.subset({0, 1}), {0, 1});
}

TEST_CASE("topology and the ready-made sets follow the hosts of a set's own members") {
    const Job job;
    const char* const virtual_host = std::getenv("TUTTI_VIRTUAL_HOST");
    const auto host_of = job.world.allgather_value(std::string(virtual_host == nullptr ? "" : virtual_host)).get();
    for (const ProcessSet& set : {job.world, job.world.subset({1, 2, 3}), job.world.subset({3})}) {
        if (!set.included()) continue;
        const auto neighbours = [&](int of) {
            return ranks_where(job, [&](int rank) {
                return std::ranges::binary_search(set.members(), rank) && host_of[rank] == host_of[of];
            });
        };
        const auto with_local_rank = [&](int local) {
            return ranks_where(job, [&](int rank) {
                const std::vector<int> host = neighbours(rank);
                return local < std::ssize(host) && host[local] == rank;
            });
        };
        const std::vector<int> host = neighbours(job.rank);
        const std::vector<int> leaders = with_local_rank(0);
        CHECK(set.host_count() == std::ssize(leaders));
        CHECK(leaders.at(set.host_index()) == host.front());
        CHECK(set.local_size() == std::ssize(host));
        CHECK(host.at(set.local_rank()) == job.rank);
        if (job.rank == 1) (void)set.host_set();  // every call gives the same set
        check_members(job, set.host_set(), host);
        check_members(job, set.cross_host_set(), with_local_rank(set.local_rank()));
    }
}

// Independence.

TEST_CASE("overlapping sets finish when they are called in opposite orders") {
    const Job job;
    const std::array sets{job.world.subset({0, 1, 3}), job.world.subset({0, 2, 3})};
    for (const std::size_t count : {std::size_t{1}, large}) {
        std::array data{std::vector(count, job.rank), std::vector(count, job.rank)};
        std::vector<Future<>> futures;
        for (const int which : {job.rank % 2, 1 - job.rank % 2}) {
            if (sets.at(which).included()) futures.push_back(sets.at(which).allreduce(data.at(which)));
        }
        for (Future<>& future : futures) future.get();
        if (sets[0].included()) CHECK(data[0] == std::vector(count, 4));
        if (sets[1].included()) CHECK(data[1] == std::vector(count, 5));
    }
}

TEST_CASE("a barrier on the even ranks holds them, and not the odd ones") {
    const Job job;
    const ProcessSet half = job.world.subset(same_parity(job));
    if (job.rank == 0) job.await_cue();
    Future<> barrier = half.barrier();
    if (job.rank == 2) {
        job.await_cue();
        CHECK_FALSE(barrier.ready());
        job.cue(0);
    }
    barrier.get();
    if (job.rank == 1) job.cue(2);
}

TEST_CASE("a set whose sender is far ahead of an absent receiver blocks no other set of the same two ranks") {
    const Job job;
    const auto check_ahead = [&](const std::array<int, 2>& ranks, std::size_t count, int calls) {
        const ProcessSet slow = job.world.subset(ranks);
        const ProcessSet quick = job.world.subset(ranks);
        if (!slow.included()) return;
        std::vector<std::vector<int>> data;
        for (int call = 0; call < calls; ++call) data.emplace_back(count, slow.rank() == 0 ? call : -1);
        std::vector<Future<>> futures;
        const auto start_slow = [&] {
            for (int call = 0; call < calls; ++call) {
                if (call % 2 == 0) {
                    futures.push_back(slow.broadcast(data[call]));
                } else {
                    futures.push_back(slow.rank() == 0 ? slow.send(data[call], 1) : slow.receive(data[call], 0));
                }
            }
        };
        if (slow.rank() == 0) start_slow();
        for (int turn = 0; turn < 20; ++turn) CHECK(sum_over(quick, turn) == 2 * turn);
        std::vector bulk(large, 1);
        quick.allreduce(bulk).get();
        CHECK(bulk == std::vector(large, 2));
        if (slow.rank() == 1) start_slow();
        for (Future<>& future : futures) future.get();
        for (int call = 0; call < calls; ++call) REQUIRE(data[call] == std::vector(count, call));
    };
    for (const auto& ranks : pairs_of(job)) {
        check_ahead(ranks, 1, 2000);
        check_ahead(ranks, large, 4);
    }
}

TEST_CASE("two threads make and use two sets at once") {
    const Job job;
    const auto count_wrong = [&](const ProcessSet& set, int factor) {
        int wrong = 0;
        for (int turn = 0; turn < 100; ++turn) {
            const int sum = sum_over(turn % 2 == 0 ? set : set.duplicate(), factor * turn);
            if (sum != factor * turn * job.size) ++wrong;
        }
        return wrong;
    };
    int wrong_there = -1;
    std::jthread other([&, set = job.world.duplicate()] { wrong_there = count_wrong(set, 1); });
    CHECK(count_wrong(job.world.duplicate(), 1000) == 0);
    other.join();
    CHECK(wrong_there == 0);
}

// Dropping.

TEST_CASE("operations finish after the last handle is gone") {
    const Job job;
    std::vector data(large, job.rank + 1);
    int from_left = -1;
    std::vector<Future<>> futures;
    if (job.rank == 0) job.await_cue();
    {
        const ProcessSet set = job.world.duplicate();
        futures.push_back(set.allreduce(data));
        futures.push_back(set.receive(std::span(&from_left, 1), (job.rank + job.size - 1) % job.size));
        futures.push_back(set.send(std::span(&job.rank, 1), (job.rank + 1) % job.size));
    }
    Future<std::vector<int>> ranks = job.world.duplicate().allgather_value(job.rank);
    if (job.is_last()) job.cue(0);
    for (Future<>& future : futures) future.get();
    CHECK(data == std::vector(large, job.triangle()));
    CHECK((from_left + 1) % job.size == job.rank);
    CHECK(ranks.get() == job.world.members());
}

TEST_CASE("traffic for an old set never reaches a new one") {
    const Job job;
    for (const auto& ranks : pairs_of(job)) {
        for (const bool arrives_after_drop : {false, true}) {
            const ProcessSet parent = job.world.subset(ranks);
            if (!parent.included()) continue;
            const bool sends = parent.rank() == 0;
            const auto transfer = [&](const ProcessSet& set, int number) {
                std::array data{number, number};
                (sends ? set.send(std::span(data).first(1), 1) : set.receive(std::span(data).first(1), 0)).get();
                set.broadcast(std::span(data).last(1)).get();
                return data;
            };
            std::optional<ProcessSet> old = parent.duplicate();
            if (!sends && arrives_after_drop) old.reset();
            parent.barrier().get();
            if (sends) transfer(*old, 1);
            parent.barrier().get();
            old.reset();
            CHECK(transfer(parent.duplicate(), sends ? 2 : 0) == std::array{2, 2});
        }
    }
}

TEST_CASE("10,000 sets leave threads, descriptors and memory as they were") {
    const Job job;
    const std::array ranks{0, job.size - 1};
    const auto count_wrong = [&](int sets) {
        int wrong = 0;
        for (int turn = 0; turn < sets; ++turn) {
            if (sum_over(job.world.subset(ranks), turn) != 2 * turn) ++wrong;
        }
        return wrong;
    };
    job.world.barrier().get();  // makes the connections that the other ranks need meanwhile
    if (job.rank == 0 || job.is_last()) {
        CHECK(count_wrong(500) == 0);
        const std::ptrdiff_t threads = entries_in("/proc/self/task");
        const std::ptrdiff_t descriptors = entries_in("/proc/self/fd");
        const std::ptrdiff_t bytes = live_heap_bytes();
        CHECK(count_wrong(10'000) == 0);
        CHECK(live_heap_bytes() - bytes < 160'000);  // half of the smallest allocation for each set
        CHECK(entries_in("/proc/self/task") == threads);
        CHECK(entries_in("/proc/self/fd") == descriptors);
    }
    job.world.barrier().get();
}
