#include <functional>

#include "support/job.hpp"

using namespace tutti;
using namespace tutti::test;

namespace {

using Sizes = std::vector<std::size_t>;

/// A member that only sends hears of a mistake in its next operation.
Error error_after(const ProcessSet& set, Future<> future) {
    return error_of([&] {
        future.get();
        set.barrier().get();
    });
}

}  // namespace

TEST_CASE("only the root needs the counts of a ragged gather or scatter") {
    const Job job;
    const bool is_root = job.rank == 1;
    const std::vector<int> mine(job.rank, job.rank);
    const std::vector<int> all = is_root ? std::vector{1, 2, 2} : std::vector<int>();
    const Sizes counts = is_root ? Sizes{0, 1, 2} : Sizes();

    const auto [values, sizes] = job.world.gather_ragged(mine, {.root = 1}).get();
    CHECK(values == all);
    CHECK(sizes == counts);
    std::vector<int> gathered(all.size());
    job.world.gather_ragged(mine, gathered, counts, {.root = 1}).get();
    CHECK(gathered == all);

    const Ragged<int> part = job.world.scatter_ragged(all, counts, {.root = 1}).get();
    CHECK(part.values == mine);
    CHECK(part.counts == Sizes{0, mine.size(), 0});
    std::vector<int> scattered(job.rank);
    job.world.scatter_ragged(all, scattered, counts, {.root = 1}).get();
    CHECK(scattered == mine);
}

TEST_CASE("the counts of a ragged call may be written in braces") {
    const Job job;
    const std::vector<int> in{1, 2, 3};
    std::vector<int> out(job.rank);
    job.world.scatter_ragged(in, out, {0, 1, 2}).get();
    CHECK(job.world.scatter_ragged(in, {0, 1, 2}).get().values == out);
    std::vector<int> sums(job.rank);
    job.world.reduce_scatter_ragged(in, sums, {0, 1, 2}).get();
    for (int& value : out) value *= 3;
    CHECK(sums == out);
    job.world.reduce_scatter_ragged(in, out, {0, 1, 2}, std::plus<>()).get();
    CHECK(sums == out);
}

TEST_CASE("empty braces after the counts of a scatter are its options") {
    const Job job;
    const std::vector<int> in{1, 2, 2};
    std::vector<int> counts{0, 1, 2};  // which could be an output
    const std::vector<int> mine(job.rank, job.rank);
    CHECK(job.world.scatter_ragged(in, counts, {}).get().values == mine);

    std::vector<int> out(job.rank);
    (job.rank == 0 ? job.world.scatter_ragged(in, out, counts) : job.world.scatter_ragged(in, out, {}, {.root = 0}))
        .get();
    CHECK(out == mine);
}

TEST_CASE("a part of another size than the root's counts say is a mismatch that gives both sizes") {
    const Job job;
    std::vector<int> part(job.is_last() ? 5 : 2);
    std::vector<int> whole(6);
    const ProcessSet other = job.world.duplicate();
    check_error(error_after(other, other.gather_ragged(part, whole, {2, 2, 2})), Errc::mismatch,
                {"rank 2 sends 5 elements to rank 0, whose counts expect 2"});
    check_error(error_after(job.world, job.world.scatter_ragged(whole, part, {2, 2, 2})), Errc::mismatch,
                {"the counts of rank 0 send 2 elements to rank 2, whose output has 5"});
}

TEST_CASE("the members of a ragged reduce_scatter must agree on the counts") {
    const Job job;
    const std::vector<int> in(6);
    const Sizes counts = job.is_last() ? Sizes{1, 3, 2} : Sizes{2, 2, 2};
    std::vector<int> out(2);
    check_error(error_of(job.world.reduce_scatter_ragged(in, out, counts)), Errc::mismatch,
                {"the list of counts is [2, 2, 2] on ranks 0", "[1, 3, 2] on rank 2"});
}

TEST_CASE("counts that do not fit the buffers are refused") {
    const Job job;
    std::vector<int> part(2);
    std::vector<int> whole(6);
    const auto refused = [&](auto call, std::string_view reason) {
        const ProcessSet set = job.world.duplicate();
        check_error(error_after(set, call(set)), Errc::invalid_argument, {reason});
    };
    refused([&](const auto& set) { return set.gather_ragged(part, whole, {2, 2}); }, "counts with 2 entries");
    refused([&](const auto& set) { return set.gather_ragged(part, whole, {1, 3, 2}); }, "give it 1 rows");
    refused([&](const auto& set) { return set.gather_ragged(part, whole, {2, 2, 3}); }, "must have 7");
    refused([&](const auto& set) { return set.scatter_ragged(whole, part, std::vector{2, -1, 5}); }, "negative");
    refused([&](const auto& set) { return set.reduce_scatter_ragged(whole, part, {2, 2, 3}); }, "add up to 7");
    check_error(error_of(job.world.scatter_ragged(whole, {1, 1, 1})), Errc::invalid_argument, {"add up to 3"});
}
