#include <tutti/train/elastic.hpp>
#include <tutti/train/sampler.hpp>

#include <sys/wait.h>

#include <future>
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

/// The exit status of a forked child that asks for the first batch: 0 if it is right, and 1 if it is refused.
int status_of_child(const Sampler& sampler, const Indices& expected) {
    const pid_t child = ::fork();
    if (child == 0) {
        try {
            ::_exit(sampler.indices(0) == expected ? 0 : 2);
        } catch (const Error& error) {
            ::_exit(std::string_view(error.what()).ends_with("before the fork") ? 1 : 2);
        }
    }
    int status = 0;
    ::waitpid(child, &status, 0);
    return WIFEXITED(status) ? WEXITSTATUS(status) : -1;
}

Task<> sample_unless_first(train::Elastic& elastic) {
    if (elastic.set().rank() == 0) throw std::runtime_error("no data");
    Sampler(elastic.set(), {.samples = 8, .batch = 4}).indices(0);
    co_return;
}

}  // namespace

TEST_CASE("the members' indices together are the batch that one rank alone would take") {
    const Job job;
    const SamplerOptions options{.samples = 23, .batch = 7, .seed = 5};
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

TEST_CASE("the average of the members' weighted means is the mean of the whole batch, also where shares are empty") {
    const Job job;
    const Sampler sampler(job.world, {.samples = 15, .batch = 7, .shuffle = false});
    for (const auto& [batch, mean] : {std::pair{0, 3}, {1, 10}, {2, 14}}) {
        const Indices own = sampler.indices(batch);
        double weighted = 0;
        for (const std::size_t sample : own) weighted += static_cast<double>(sample) / static_cast<double>(own.size());
        weighted *= sampler.weight(batch);
        CHECK(job.world.allreduce_value(weighted, {.op = Op::average}).get() == doctest::Approx(mean));
    }
    const std::size_t even = 3UL * job.size;
    CHECK(Sampler(job.world, {.samples = even, .batch = even}).weight(0) == 1);
}

TEST_CASE("an epoch has each sample once, and only a shuffled one is out of order") {
    const Job job;
    for (const std::size_t samples : {1, 2, 255, 256, 257, 1025}) {
        Indices ordered(samples);
        std::iota(ordered.begin(), ordered.end(), 0);
        Indices shuffled = epoch_of(lone_sampler(job, {.samples = samples, .batch = 10}), 3);
        if (samples > 2) CHECK(shuffled != ordered);
        std::ranges::sort(shuffled);
        CHECK(shuffled == ordered);
        CHECK(epoch_of(lone_sampler(job, {.samples = samples, .batch = 1, .shuffle = false}), 3) == ordered);
    }
}

TEST_CASE("each seed and epoch has its own order, and with drop_last drops other samples") {
    const Job job;
    std::set<std::set<std::size_t>> choices;
    for (const std::uint64_t seed : {0, 1, 2}) {
        const Sampler sampler = lone_sampler(job, {.samples = 100, .batch = 30, .seed = seed, .drop_last = true});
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
    for (const SamplerOptions options :
         {SamplerOptions{0, 1}, SamplerOptions{5, 0}, SamplerOptions{.samples = 5, .batch = 6, .drop_last = true}}) {
        check_error(error_of([&] { lone_sampler(job, options); }), Errc::invalid_argument, {"cannot make an epoch"});
    }
    check_error(error_of([&] { lone_sampler(job, {5, 5}).indices(-1); }), Errc::invalid_argument, {"-1"});
    if (job.rank == 0) return;
    check_error(error_of([&] { return Sampler(job.world.subset({0}), {5, 5}); }), Errc::invalid_argument, {"member"});
}

TEST_CASE("by default the members together take every sample in an epoch, even if some get none of its last batch") {
    const Job job;
    std::vector<int> seen(8193);
    for (const std::size_t index : epoch_of(Sampler(job.world, {.samples = seen.size(), .batch = 2048}), 1))
        ++seen[index];
    job.world.allreduce(seen).get();
    CHECK(seen == std::vector(seen.size(), 1));
}

TEST_CASE("options that differ are a mismatch on all members, at every question, and the set goes on") {
    const Job job;
    SKIP_IF(job.size == 1);
    const std::string last = " on rank " + std::to_string(job.size - 1);
    for (const auto& [odd, reason] : std::vector<std::pair<SamplerOptions, std::string>>{
             {{9, 4}, "samples is 8 on rank 0 but 9"},
             {{8, 2}, "batch is 4 on rank 0 but 2"},
             {{8, 4, 43}, "seed is 0 on rank 0 but 43"},
             {{8, 4, 0, false}, "shuffle is true on rank 0 but false"},
             {{8, 4, 0, true, true}, "drop_last is false on rank 0 but true"}}) {
        const Sampler sampler(job.world, job.is_last() ? odd : SamplerOptions{8, 4});
        const Error error = error_of([&] { sampler.indices(0); });
        check_error(error, Errc::mismatch, {reason + last});
        CHECK(error.ranks() == std::vector{0, job.size - 1});
        check_error(error_of([&] { Sampler(sampler).global_size(1); }), Errc::mismatch, {reason});
    }
    const SamplerOptions empty_on_one{.samples = job.is_last() ? 0U : 8U, .batch = 4};
    check_error(error_of([&] { Sampler(job.world, empty_on_one).indices(0); }), Errc::mismatch, {"samples"});
    CHECK(job.world.all(true).get());
}

TEST_CASE("a sampler may be asked by several threads, after the runtime is gone, or never") {
    std::optional<Job> job(std::in_place);
    const SamplerOptions options{.samples = 100, .batch = 100, .shuffle = false};
    const std::size_t first = job->world.share_of(100).offset;
    CHECK(Sampler(job->world, options).batches_per_epoch() == 1);

    const Sampler shared(job->world, options);
    std::vector<std::future<Indices>> answers(3);
    for (auto& answer : answers) answer = std::async(std::launch::async, [shared] { return shared.indices(0); });
    for (auto& answer : answers) CHECK(answer.get().front() == first);

    const Sampler late(job->world, options);
    job->runtime.leave();
    job.reset();
    CHECK(late.indices(0).front() == first);
}

TEST_CASE("a forked child gets batches once the members have agreed, and none before") {
    const Job job;
    SKIP_IF(job.size == 1);
    if (job.rank != 0) job.await_cue();
    const Sampler sampler(job.world, {.samples = 8, .batch = 8});
    if (job.rank == 0) {
        CHECK(status_of_child(sampler, {}) == 1);
        job.cue_others();
    }
    CHECK(status_of_child(sampler, sampler.indices(0)) == 0);
}

TEST_CASE("a member whose elastic body throws before it makes its sampler does not leave the others waiting") {
    Job job;
    CHECK_THROWS_WITH(job.runtime.run(train::run_elastic(job.world, sample_unless_first)),
                      doctest::Contains("no data"));
}
