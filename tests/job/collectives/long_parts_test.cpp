// Lists whose buffers share a message, at sizes for which that message takes several frames or zero-copy.
#include <algorithm>
#include <cstddef>
#include <functional>
#include <string>
#include <vector>

#include "support/job.hpp"

using namespace tutti;
using namespace tutti::test;

namespace {

using Numbers = std::vector<int>;

Numbers numbers_of(int rank, std::size_t count, int factor = 1) {
    Numbers numbers(count);
    for (std::size_t at = 0; at < count; ++at) numbers[at] = (static_cast<int>(at) * 8 + rank) * factor;
    return numbers;
}

/// The ranks of one `parity` pass lists, and the others long buffers.
void check_mixed_forms(const ProcessSet& set, std::size_t count, int parity) {
    std::vector<Numbers> expected;
    Numbers expected_whole;
    for (int rank = 0; rank < set.size(); ++rank) {
        const Numbers& part = expected.emplace_back(numbers_of(rank, count));
        expected_whole.insert(expected_whole.end(), part.begin(), part.end());
    }
    std::vector<Numbers> parts(expected.size(), Numbers(count));
    MappedVector<int> whole(expected_whole.size());
    const bool has_list = set.rank() % 2 == parity;
    const auto either = [&](auto call) { (has_list ? call(parts) : call(whole)).get(); };

    const Numbers& mine = expected[set.rank()];
    either([&](auto& all) { return set.allgather(mine, all); });
    CHECK((has_list ? parts == expected : std::ranges::equal(whole, expected_whole)));

    Numbers out(count);
    either([&](auto& all) { return set.reduce_scatter(all, out); });
    CHECK(out == numbers_of(set.rank(), count, set.size()));
    either([&](auto& all) { return set.scatter(all, out); });
    CHECK(out == mine);
    either([&](auto& all) { return set.reduce_scatter(all, out, std::plus<>()); });
    CHECK(out == numbers_of(set.rank(), count, set.size()));

    parts.assign(parts.size(), Numbers(count));
    either([&](auto& all) { return set.gather(mine, all); });
    if (has_list && set.rank() == 0) CHECK(parts == expected);

    if (has_list) set.allgather(mine, parts).get();
    if (!has_list) set.allgather(mine, expected_whole).get();  // not mapped, so the kernel may copy it
    if (has_list) CHECK(parts == expected);
}

}  // namespace

TEST_CASE("lists and long buffers work together where a message has several parts") {
    for (const char* const algorithm : {"bruck", "recursive_halving", "binomial", "leaders", "striped"}) {
        const Job job({.algorithm = algorithm});
        for (const std::size_t count : {3, 1001, 8192}) {
            INFO(std::string(algorithm), " with ", count, " elements");
            for (const int parity : {0, 1}) check_mixed_forms(job.world, count, parity);
        }
    }
}

TEST_CASE("a root that scatters lists may get further ahead than its receivers have room for") {
    const Job job({.algorithm = "binomial"});
    const ProcessSet other = job.world.duplicate();
    constexpr std::size_t count = 5;
    std::vector<Numbers> parts(job.size);
    for (int rank = 0; rank < job.size; ++rank) parts[rank] = numbers_of(rank, count);
    std::vector<Numbers> outs(200, Numbers(count));

    if (job.rank != 0) other.barrier().get();
    std::vector<Future<>> scatters;
    scatters.reserve(outs.size());
    for (Numbers& out : outs) scatters.push_back(job.world.scatter(parts, out));
    if (job.rank == 0) other.barrier().get();
    for (Future<>& scatter : scatters) scatter.get();
    CHECK(outs == std::vector(outs.size(), parts[job.rank]));
}
