// Results are compared with a tree that is worked out here, so they are equal under every placement that runs this.
#include <bit>
#include <cmath>
#include <cstring>
#include <random>

#include "support/job.hpp"

using namespace tutti;
using namespace tutti::test;

namespace {

constexpr std::size_t most_summed = 700'001;

/// Of many magnitudes, so that the order of a sum shows.
template <class T>
std::vector<T> summands_of(int rank) {
    std::minstd_rand random(rank + 1);
    std::vector<T> values(most_summed);
    for (T& value : values)
        value = T(std::ldexp(static_cast<float>(random() % 200'001) - 1e5F, -4 - static_cast<int>(random() % 20)));
    return values;
}

template <class T>
std::vector<T> sum_by_the_tree(int ranks) {
    std::vector<std::vector<float>> level(std::bit_floor<unsigned>(ranks), std::vector<float>(most_summed));
    const auto add = [](std::vector<float>& sum, const auto& more) {
        for (std::size_t at = 0; at < most_summed; ++at) sum[at] += static_cast<float>(more[at]);
    };
    for (int rank = 0; rank < ranks; ++rank) add(level[rank % level.size()], summands_of<T>(rank));
    for (std::size_t distance = 1; distance < level.size(); distance *= 2) {
        for (std::size_t at = 0; at < level.size(); at += 2 * distance) add(level[at], level[at + distance]);
    }
    return {level[0].begin(), level[0].end()};
}

template <class T>
bool same_bits(std::span<const T> found, std::span<const T> expected) {
    return std::memcmp(found.data(), expected.data(), found.size_bytes()) == 0;
}

}  // namespace

TEST_CASE_TEMPLATE("reproducible sums have the same bits at any size, fused or not, on any lanes", T, float, bfloat16) {
    const Job job({.hierarchical = true, .reproducible = true});
    const std::vector<T> mine = summands_of<T>(job.rank);
    const std::vector<T> expected = sum_by_the_tree<T>(job.size);
    for (const int lanes : {1, 3}) {
        const ProcessSet set = job.world.duplicate({.lanes = lanes});
        for (const std::size_t count : {std::size_t{100}, std::size_t{20'000}, most_summed}) {
            const auto in = std::span(mine).first(count);
            std::vector<T> out(count);
            set.allreduce(in, out).get();
            CHECK(same_bits<T>(out, expected));

            out.assign(count, T());
            set.reduce(in, out, {.root = job.size - 1}).get();
            if (job.is_last()) CHECK(same_bits<T>(out, expected));

            const Share share = set.share_of(count);
            out.assign(share.count, T());
            set.reduce_scatter(in, out).get();
            CHECK(same_bits<T>(out, std::span(expected).subspan(share.offset)));
        }
        std::vector<T> fused = mine;
        std::vector<std::span<T>> pieces;
        for (std::size_t at = 0, length = 1; at + length < fused.size(); at += length, length += length / 4 + 1) {
            pieces.push_back(std::span(fused).subspan(at, length));
        }
        set.allreduce_grouped(pieces).get();
        CHECK(same_bits<T>(std::span(fused.data(), pieces.back().data() + pieces.back().size()), expected));
    }
}

TEST_CASE("a set may be reproducible by itself, and its members must agree on its options") {
    std::vector<float> of_job(100'000);
    for (std::size_t index = 0; index < of_job.size(); ++index) of_job[index] = 1 / static_cast<float>(index + 1);
    std::vector<float> of_set = of_job;
    for (const bool is_job_wide : {true, false}) {
        const Job job({.reproducible = is_job_wide});
        std::vector<float>& data = is_job_wide ? of_job : of_set;
        for (float& value : data) value /= static_cast<float>(2 * job.rank + 3);
        (is_job_wide ? job.world : job.world.duplicate({.reproducible = true})).allreduce(data).get();

        const ProcessSet odd = job.world.duplicate({.hierarchical = job.is_last()});
        check_error(error_of(odd.barrier()), Errc::mismatch, {"hierarchical is"});
    }
    CHECK(of_set == of_job);
}
