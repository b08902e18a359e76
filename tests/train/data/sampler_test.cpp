#include <tutti/train/sampler.hpp>

#include <map>
#include <numeric>
#include <set>

#include "support/job.hpp"

using namespace tutti;
using namespace tutti::test;
using train::Sampler;
using train::SamplerOptions;

namespace {

using Indices = std::vector<std::size_t>;

Sampler lone_sampler(const Job& job, const SamplerOptions& options) { return {job.world.subset({job.rank}), options}; }

Indices epoch_of(const Sampler& sampler, std::int64_t epoch) {
    Indices all;
    for (std::int64_t batch = 0; batch < sampler.batches_per_epoch(); ++batch) {
        const Indices some = sampler.indices(epoch * sampler.batches_per_epoch() + batch);
        all.insert(all.end(), some.begin(), some.end());
    }
    return all;
}

}  // namespace

TEST_CASE("the members' indices together are the batch that one rank alone would take") {
    const Job job;
    const SamplerOptions options{.samples = 23, .batch = 7, .seed = 5, .drop_last = false};
    const Sampler sampler(job.world, options);
    const Sampler alone = lone_sampler(job, options);
    CHECK(sampler.batches_per_epoch() == 4);
    for (std::int64_t batch = 9; batch >= 0; --batch) {
        const Indices own = sampler.indices(batch);
        CHECK(sampler.global_size(batch) == (batch % 4 == 3 ? 2 : 7));
        CHECK(own.size() == job.world.share_of(sampler.global_size(batch)).count);
        CHECK(std::ranges::equal(job.world.allgather_ragged(own).get().values, alone.indices(batch)));
    }
}

TEST_CASE("an epoch has each sample once, and only a shuffled one is out of order") {
    const Job job;
    for (const std::size_t samples : {1, 2, 255, 256, 257, 1025}) {
        Indices ordered(samples);
        std::iota(ordered.begin(), ordered.end(), 0);
        Indices shuffled = epoch_of(lone_sampler(job, {.samples = samples, .batch = 10, .drop_last = false}), 3);
        if (samples > 2) CHECK(shuffled != ordered);
        std::ranges::sort(shuffled);
        CHECK(shuffled == ordered);
        CHECK(epoch_of(lone_sampler(job, {.samples = samples, .batch = 1, .shuffle = false}), 3) == ordered);
    }
}

TEST_CASE("each seed and epoch has its own order, and drops other samples") {
    const Job job;
    std::set<std::set<std::size_t>> choices;
    for (const std::uint64_t seed : {0, 1, 2}) {
        const Sampler sampler = lone_sampler(job, {.samples = 100, .batch = 30, .seed = seed});
        for (const std::int64_t epoch : {0, 1, 2}) {
            const Indices taken = epoch_of(sampler, epoch);
            CHECK(choices.emplace(taken.begin(), taken.end()).first->size() == 90);
        }
    }
    CHECK(choices.size() == 9);
}

TEST_CASE("all orders of a few samples are about equally likely") {
    const Job job;
    const Sampler sampler = lone_sampler(job, {.samples = 4, .batch = 4});
    std::map<Indices, int> counts;
    for (int epoch = 0; epoch < 4800; ++epoch) ++counts[sampler.indices(epoch)];
    double chi_squared = 0;
    for (const auto& [order, count] : counts) chi_squared += (count - 200.0) * (count - 200.0) / 200;
    CHECK(counts.size() == 24);
    CHECK(chi_squared < 50);  // the 99.9th percentile
}

TEST_CASE("the order is the same on every platform and in every release") {
    const Job job;
    CHECK(lone_sampler(job, {.samples = 10, .batch = 10}).indices(0) == Indices{8, 6, 9, 1, 7, 3, 2, 0, 4, 5});
    CHECK(lone_sampler(job, {.samples = 5'000'000'000'000, .batch = 2, .seed = 42}).indices(7'000'000'000'000) ==
          Indices{3868070360575, 334352650202});
}

TEST_CASE("a sampler refuses an empty epoch, a negative batch number and a non-member") {
    const Job job;
    for (const SamplerOptions options : {SamplerOptions{0, 1}, SamplerOptions{5, 0}, SamplerOptions{5, 6}}) {
        check_error(error_of([&] { lone_sampler(job, options); }), Errc::invalid_argument, {"cannot make an epoch"});
    }
    check_error(error_of([&] { lone_sampler(job, {5, 5}).indices(-1); }), Errc::invalid_argument, {"-1"});
    if (job.rank == 0) return;
    check_error(error_of([&] { return Sampler(job.world.subset({0}), {5, 5}); }), Errc::invalid_argument, {"member"});
}
