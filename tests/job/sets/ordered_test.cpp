// Sets whose ranks are in another order than their parent's. It takes at least four ranks.
#include <array>
#include <numeric>

#include "job/sets/members.hpp"
#include "job/sets/numbers.hpp"
#include "support/job.hpp"

using namespace tutti;
using namespace tutti::test;

namespace {

std::vector<int> descending(int size) {
    std::vector<int> ranks(size);
    std::iota(ranks.rbegin(), ranks.rend(), 0);
    return ranks;
}

}  // namespace

TEST_CASE("an ordered subset has its ranks in the order of the list") {
    const Job job;
    const ProcessSet set = job.world.ordered_subset({2, 3, 0});
    check_members(job, set, {2, 3, 0});
    if (!set.included()) return;
    CHECK(set.broadcast_value(job.rank, {.root = 1}).get() == 3);
    Future<> send = set.send(std::span(&job.rank, 1), (set.rank() + 1) % 3);
    std::array sender{-1};
    const int from = set.receive_up_to(sender, any_rank).get().from;
    CHECK(from == (set.rank() + 2) % 3);
    CHECK(sender[0] == set.members().at(from));
    send.get();
}

TEST_CASE("split orders the members by key, and equal keys keep their order") {
    const Job job;
    check_members(job, job.world.split(0, -job.rank).get(), descending(job.size));
    std::vector<int> odd_last = counting(job.size);
    std::ranges::sort(odd_last, {}, [](int rank) { return std::pair(rank % 2, rank); });
    check_members(job, job.world.split(7, job.rank % 2, {.name = "keys"}).get(), odd_last);
    const std::uint64_t wrapped = job.rank == 0 ? UINT64_MAX : job.size - job.rank;
    check_members(job, job.world.split(0, wrapped).get(), descending(job.size));
    check_members(job, job.world.split(0, {}).get(), counting(job.size));
}

TEST_CASE("sets that are made from an ordered one keep its order") {
    const Job job;
    const ProcessSet set = job.world.ordered_subset(descending(job.size));
    check_members(job, set.duplicate(), descending(job.size));
    check_members(job, set.split(0).get(), descending(job.size));
    check_members(job, set.subset({2, 0}), {job.size - 1, job.size - 3});
    check_members(job, set.shrink().get(), descending(job.size));
    check_members(job, set.admit().get(), descending(job.size));
    CHECK(std::ranges::is_sorted(set.host_set().members(), std::greater()));
}

TEST_CASE("members that list each other in different orders get a mismatch, whatever they call") {
    const Job job;
    std::vector<int> order = counting(job.size);
    if (job.is_last()) std::swap(order[0], order[1]);
    const std::vector<int> data(large);
    for (const bool sends : {false, true}) {
        const ProcessSet set = job.world.ordered_subset(order);
        const Error error = error_of([&] {
            if (!sends) return (void)sum_over(set, 1);
            job.is_last() ? set.send(data, 0).get() : (void)set.receive_value<int>(job.size - 1, {.tag = 1}).get();
        });
        check_error(error, Errc::mismatch, {"ordered_subset", "{1,0,2-"});
    }
    CHECK(sum_over(job.world, 1) == job.size);
}

TEST_CASE("a bad list for an ordered subset is refused") {
    const Job job;
    check_error(error_of([&] { job.world.ordered_subset({1, 0, 1}); }), Errc::invalid_argument, {"1 is listed twice"});
    check_error(error_of([&] { job.world.ordered_subset({0, job.size, 1}); }), Errc::invalid_argument, {"range"});
    check_error(error_of([&] { job.world.ordered_subset(std::vector<int>()); }), Errc::invalid_argument, {"empty"});
}
