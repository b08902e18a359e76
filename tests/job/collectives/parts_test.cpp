#include <array>
#include <span>

#include "support/job.hpp"

using namespace tutti;
using namespace tutti::test;

namespace {

using Lists = std::vector<std::vector<int>>;

}  // namespace

TEST_CASE("a list may hold vectors, arrays, spans or erased buffers") {
    const Job job;
    const std::array mine{job.rank, 7};
    const Lists expected{{0, 7}, {1, 7}, {2, 7}};
    Lists vectors(3, std::vector<int>(2));
    job.world.allgather(mine, vectors).get();
    CHECK(vectors == expected);

    std::vector<std::array<int, 2>> arrays(3);
    job.world.gather(mine, arrays, {.root = 2}).get();
    CHECK(arrays[1][0] == (job.rank == 2 ? 1 : 0));

    std::array<int, 2> out{};
    job.world.scatter(group(expected[2], expected[1], expected[0]), out).get();
    CHECK(out[0] == 2 - job.rank);
    job.world.reduce_scatter(std::vector<std::span<const int>>(3, mine), out).get();  // inputs may overlap
    CHECK(out == std::array{3, 21});

    job.world.alltoall(expected, group(vectors[0], vectors[1], vectors[2])).get();
    CHECK(vectors == Lists(3, {job.rank, 7}));
}

TEST_CASE("a range of arrays is still one buffer where its elements are the call's") {
    const Job job;
    using Pairs = std::vector<std::array<int, 2>>;
    const Pairs in(6, {job.rank, 7});
    Pairs out(6);
    job.world.alltoall(in, out).get();
    CHECK(out[5] == std::array{2, 7});
}

TEST_CASE("a list that does not fit the set is refused") {
    const Job job;
    std::vector<int> mine(2);
    const auto refused = [&](auto&& outs, std::string_view reason) {
        check_error(error_of(job.world.duplicate().allgather(mine, outs)), Errc::invalid_argument, {reason});
    };
    Lists lists(3, mine);
    std::vector<float> floats(2);
    refused(Lists(2, mine), "a list of 2 output buffers, but the set has 3");
    refused(Lists(), "a list of 0 output buffers");
    refused(Lists{mine, {1}, mine}, "an output for rank 1 of 1 elements, but it must have 2");
    refused(group(lists[0], lists[1], floats), "an output for rank 2 of float32");
    refused(group(lists[0], lists[1], lists[0]), "for ranks 0 and 2 that overlap");
    refused(group(lists[0], shaped(lists[1], 1, 2), lists[2]), "rows differ in shape");

    const auto in_the_wrong_place = group(lists[1], lists[2], lists[0]);
    check_error(error_of(job.world.alltoall(lists, in_the_wrong_place)), Errc::invalid_argument, {"overlap"});
}

TEST_CASE("a list and a long buffer of different sizes are a mismatch") {
    const Job job;
    Lists lists(3, std::vector<int>(2));
    std::vector<int> whole(9);
    check_error(error_of(job.is_last() ? job.world.alltoall(lists, lists) : job.world.alltoall(whole, whole)),
                Errc::mismatch, {"count is 9", "6 on rank 2"});
}
