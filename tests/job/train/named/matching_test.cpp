#include <cmath>
#include <numeric>
#include <random>

#include "named_job.hpp"

using namespace tutti;
using namespace tutti::test;

namespace {

std::vector<std::size_t> shuffled(std::size_t count, int seed) {
    std::vector<std::size_t> order(count);
    std::iota(order.begin(), order.end(), 0);
    std::shuffle(order.begin(), order.end(), std::mt19937(static_cast<unsigned>(seed)));
    return order;
}

/// Submits the names `first` to `first + count` in this rank's own order, from three threads. Returns how many sums are
/// wrong.
int sum_in_any_order(const NamedJob& job, std::size_t first, std::size_t count, int seed) {
    std::vector<std::vector<std::size_t>> data(count);
    std::vector<Future<>> futures(count);
    const std::vector<std::size_t> order = shuffled(count, seed * job.size + job.rank);
    {
        std::vector<std::jthread> threads;
        for (std::size_t thread = 0; thread < 3; ++thread) {
            threads.emplace_back([&, thread] {
                for (std::size_t at = thread; at < count; at += 3) {
                    const std::size_t index = order[at];
                    data[index].assign(index % 5, index * static_cast<std::size_t>(job.rank + 1));
                    futures[index] = job.named.allreduce(numbered(first + index), data[index]);
                    if (count < 100) std::this_thread::yield();
                }
            });
        }
    }
    int wrong = 0;
    for (std::size_t index = 0; index < count; ++index) {
        futures[index].get();
        wrong += data[index] != std::vector(index % 5, index * static_cast<std::size_t>(job.triangle())) ? 1 : 0;
    }
    return wrong;
}

Task<int> await_two(train::NamedCollectives named, int rank) {
    std::array one{1};
    std::array other{rank};
    if (rank % 2 == 0) {
        co_await when_all(named.allreduce("one", one), named.broadcast("other", other));
    } else {
        co_await when_all(named.broadcast("other", other), named.allreduce("one", one));
    }
    co_await named.allreduce("one", one, {.op = Op::max, .postscale = 2});
    co_return one[0] + other[0];
}

}  // namespace

TEST_CASE("names meet in any order and from any thread, and are reviewed only when new") {
    const NamedJob job;
    CHECK(sum_in_any_order(job, 0, 40, 0) == 0);
    const auto cold = job.named.statistics();
    CHECK(cold.reviews > 0);
    for (int step = 1; step < 12; ++step) CHECK(sum_in_any_order(job, 0, 40, step) == 0);
    CHECK(job.named.statistics().reviews == cold.reviews);
}

TEST_CASE("a known name costs one round, and a changed one a review") {
    const NamedJob job;
    for (int step = 0; step < 20; ++step) job.check_sum("loss");
    CHECK(job.named.statistics().rounds == 20);
    CHECK(job.named.statistics().reviews == 1);
    for (int step = 0; step < 5; ++step) {
        std::array longer{1.0, 2.0};
        job.named.allreduce("loss", longer).get();
        CHECK(longer[1] == 2 * job.size);
    }
    CHECK(job.named.statistics().rounds == 25);
    CHECK(job.named.statistics().reviews == 2);
}

TEST_CASE("coroutines await names") {
    NamedJob job;
    CHECK(job.runtime.run(await_two(job.named, job.rank)) == 2 * job.size);
}

TEST_CASE("every operation gives what the set gives") {
    const NamedJob job;
    const std::size_t size = job.world.members().size();
    const auto rank = static_cast<std::size_t>(job.rank);
    std::vector<int> in(4 * size);
    std::iota(in.begin(), in.end(), 100 * job.rank);
    std::vector<std::size_t> splits(size);
    splits[(rank + 1) % size] = in.size();
    const auto rows = shaped(std::span(in).first(2 * rank), rank, 2);

    const auto outputs = [&] {
        const std::size_t share = job.world.share_of(in.size()).count;
        const std::vector<int> all(size * in.size());
        return std::array{in, std::vector<int>(share), std::vector<int>(share), all, all, in, in};
    };
    auto found = outputs();
    Future<Ragged<int>> gathered = job.named.allgather_ragged("ragged allgather", rows);
    Future<Ragged<int>> exchanged = job.named.alltoall_ragged("ragged alltoall", in, splits);
    std::array futures{job.named.allreduce("allreduce", in, found[0], {.op = Op::max}),
                       job.named.reduce_scatter("reduce_scatter", in, found[1]),
                       job.named.reduce_scatter("shaped", shaped(in, size, 4), found[2]),
                       job.named.allgather("allgather", in, found[3]),
                       job.named.allgather("again", in, found[4]),
                       job.named.alltoall("alltoall", in, found[5]),
                       job.named.broadcast("broadcast", found[6], {.root = job.size - 1})};
    for (Future<>& future : futures) future.get();

    auto expected = outputs();
    job.world.allreduce(in, expected[0], {.op = Op::max}).get();
    job.world.reduce_scatter(in, expected[1]).get();
    job.world.reduce_scatter(shaped(in, size, 4), expected[2]).get();
    job.world.allgather(in, expected[3]).get();
    expected[4] = expected[3];
    job.world.alltoall(in, expected[5]).get();
    job.world.broadcast(expected[6], {.root = job.size - 1}).get();
    CHECK(found == expected);
    const auto check_same = [](const Ragged<int>& one, const Ragged<int>& other) {
        CHECK(one.values == other.values);
        CHECK(one.counts == other.counts);
    };
    check_same(gathered.get(), job.world.allgather_ragged(rows).get());
    check_same(exchanged.get(), job.world.alltoall_ragged(in, splits).get());
}

TEST_CASE("a reduction has the same bits fused and alone") {
    const NamedJob job;
    std::mt19937 random(static_cast<unsigned>(job.rank));
    std::uniform_real_distribution<float> exponent(-10, 10);
    std::vector<std::vector<float>> inputs;
    for (std::size_t index = 0; index < 60; ++index) {
        for (float& value : inputs.emplace_back(1 + index * index)) value = std::exp(exponent(random));
    }
    constexpr ReductionOptions options{.op = Op::average, .prescale = 0.3};
    auto alone = inputs;
    for (std::size_t index = 0; index < inputs.size(); ++index)
        job.named.allreduce(numbered(index), alone[index], options).get();
    REQUIRE(job.named.statistics().collectives == inputs.size());

    // What is fused depends on timing, but is the same on all ranks.
    bool has_fused = false;
    for (int step = 0; step < 1000 && !has_fused; ++step) {
        const std::uint64_t before = job.named.statistics().collectives;
        auto together = inputs;
        std::vector<Future<>> futures;
        for (const std::size_t index : shuffled(inputs.size(), job.rank + step))
            futures.push_back(job.named.allreduce(numbered(index), together[index], options));
        for (Future<>& future : futures) future.get();
        CHECK((together == alone));
        has_fused = job.named.statistics().collectives - before < inputs.size() / 2;
    }
    CHECK(has_fused);
}

TEST_CASE("names beyond the cache's 4096 work, and those used longest ago are forgotten") {
    const NamedJob job;
    job.check_sum("old");
    for (std::size_t first = 0; first < 4200; first += 600) CHECK(sum_in_any_order(job, first, 600, 0) == 0);
    const std::uint64_t reviews = job.named.statistics().reviews;
    CHECK(sum_in_any_order(job, 3600, 600, 1) == 0);
    CHECK(job.named.statistics().reviews == reviews);
    job.check_sum("old");
    CHECK(job.named.statistics().reviews == reviews + 1);
    if (job.size == 2) CHECK(sum_in_any_order(job, 0, 4200, 2) == 0);
}

TEST_CASE("ranks that wait for different names hold no rounds until one has news") {
    const NamedJob job;
    const std::size_t size = job.world.members().size();
    for (int step = 0; step < 2; ++step) {  // new names, then known ones
        std::vector<int> data(size, 1);
        std::vector<Future<>> futures(size);
        const auto submit = [&](std::size_t index) {
            futures[index] = job.named.allreduce(numbered(index), std::span(data).subspan(index, 1));
        };
        const std::uint64_t before = job.named.statistics().rounds;
        job.world.barrier().get();
        submit(static_cast<std::size_t>(job.rank));
        REQUIRE(comes_true([&] { return job.named.statistics().rounds > before; }));
        pause_for(std::chrono::milliseconds(30));
        CHECK(job.named.statistics().rounds == before + 1);
        job.world.barrier().get();

        for (std::size_t index = 0; index < size; ++index) {  // the rank that submitted it first has no news
            if (std::cmp_not_equal(index, job.rank)) submit(index);
            futures[index].get();
            job.world.barrier().get();
        }
        CHECK(data == std::vector(size, job.size));
    }
}
