// Large operations whose work is shared among threads. Most cases have more threads than the machine has cores.
#include <sched.h>

#include <atomic>
#include <map>
#include <span>

#include "jobs_from_code.hpp"
#include "support/helper_threads.hpp"

using namespace tutti;
using namespace tutti::test;

namespace {

constexpr std::size_t shared_count = 2'400'007;  // of floats: a little more than the longest segment

/// Numbers whose sum depends on its order.
template <class Vector>
Vector awkward_numbers(std::size_t count, int rank) {
    using T = typename Vector::value_type;
    Vector numbers(count);
    T* const data = numbers.data();
    constexpr std::size_t period = 1009;
    for (std::size_t at = 0; at < period; ++at) data[at] = T(1 / static_cast<float>(1 + (at + 1) * (rank + 3) % 997));
    for (std::size_t done = period; done < count; done *= 2)
        std::copy_n(data, std::min(done, count - done), data + done);
    return numbers;
}

template <class Vector>
std::size_t hash_of(const Vector& values) {
    return std::hash<std::string_view>()(
        {reinterpret_cast<const char*>(values.data()), std::span(values).size_bytes()});
}

/// The results of large operations of each kind.
std::map<std::string, std::size_t> large_results(const Job& job) {
    const ProcessSet& world = job.world;
    const std::size_t block = shared_count / job.size;
    const auto in = awkward_numbers<std::vector<float>>(block * job.size, job.rank);
    std::map<std::string, std::size_t> results;
    const auto note = [&](const char* name, auto out, auto operation) {
        operation(out).get();
        results[name] = hash_of(out);
    };
    const std::vector<float> zeros(in.size());
    note("allreduce", zeros, [&](auto& out) { return world.allreduce(in, out); });
    note("average in place", in, [&](auto& data) { return world.allreduce(data, {.op = Op::average}); });
    note("mapped", awkward_numbers<MappedVector<float>>(shared_count, job.rank),
         [&](auto& data) { return world.allreduce(data); });
    note("bfloat16", awkward_numbers<std::vector<bfloat16>>(shared_count, job.rank),
         [&](auto& data) { return world.allreduce(data); });
    note("reduce", zeros, [&](auto& out) { return world.reduce(in, out, {.root = job.size - 1}); });
    note("scan", zeros, [&](auto& out) { return world.scan(in, out, {.postscale = 3}); });
    note("reduce_scatter", std::vector<float>(block), [&](auto& out) { return world.reduce_scatter(in, out); });
    note("broadcast", in, [&](auto& data) { return world.broadcast(data); });
    note("allgather", zeros, [&](auto& out) { return world.allgather(std::span(in).first(block), out); });
    note("alltoall in place", in, [&](auto& data) { return world.alltoall(data, data); });
    return results;
}

void check_large_sum(const ProcessSet& world) {
    std::vector<int> data(shared_count, world.rank() + 1);
    world.allreduce(data).get();
    CHECK(hash_of(data) == hash_of(std::vector(shared_count, world.size() * (world.size() + 1) / 2)));
}

bool has_helpers(std::size_t count) {
    return comes_true([&] { return helper_threads().size() == count; });
}

}  // namespace

TEST_CASE("large operations give the same bits with any number of threads") {
    std::map<std::string, std::size_t> alone;
    int rank = 0;
    {
        const Job job({.threads = 1});
        REQUIRE(has_helpers(0));
        alone = large_results(job);
        CHECK(helper_threads().empty());
        rank = job.rank;
    }
    for (const int threads : {5, 1 + rank % 2 * 2}) {
        const Job job({.threads = threads});
        for (const auto& result : large_results(job)) CHECK_MESSAGE(result.second == alone[result.first], result.first);
        if (job.world.host_set().size() == job.size) CHECK(has_helpers(threads - 1));
    }
    CHECK(has_helpers(0));
}

TEST_CASE("by default a host's ranks have no more threads than it has processors for them") {
    const Job job;
    REQUIRE(has_helpers(0));
    cpu_set_t cpus;
    REQUIRE(::sched_getaffinity(0, sizeof cpus, &cpus) == 0);
    job.world.allreduce(std::span(reinterpret_cast<unsigned char*>(&cpus), sizeof cpus), {.op = Op::bit_or}).get();
    check_large_sum(job.world);
    std::array helpers{static_cast<int>(helper_threads().size())};
    job.world.allreduce(helpers).get();
    CHECK(helpers[0] <= std::max(CPU_COUNT(&cpus) - job.size, 0));
}

TEST_CASE("no helper works while the program computes") {
    const Job job({.threads = 3});
    SKIP_IF(job.size != 2);
    REQUIRE(has_helpers(0));
    std::vector<int> data(shared_count, job.rank);
    if (job.rank == 0) {
        Future<> broadcast = job.world.broadcast(data, {.root = 1});
        job.cue(1);
        job.await_cue();  // the root has ended, so this rank's progress thread has read everything
        CHECK(helper_threads().empty());
        broadcast.get();
    } else {
        job.await_cue();
        job.world.broadcast(data, {.root = 1}).get();
        CHECK(has_helpers(2));
        job.cue(0);
    }
    CHECK(hash_of(data) == hash_of(std::vector(shared_count, 1)));
}

TEST_CASE("the program's combine never runs on a helper") {
    const Job job({.threads = 4});
    std::vector<long> data(shared_count / 2, job.rank + 1);
    std::atomic<bool> ran_on_helper = false;
    const auto digits = [&](long left, long right) {
        thread_local const bool is_helper = [] {
            std::string name;
            return std::ifstream("/proc/thread-self/comm") >> name && name == "tutti-helper";
        }();
        if (is_helper) ran_on_helper = true;
        return left * (right < 10 ? 10 : 100) + right;
    };
    job.world.allreduce(data, digits).get();
    CHECK(!ran_on_helper);
    CHECK(hash_of(data) == hash_of(std::vector(data.size(), std::stol(std::string("123", job.size)))));
}

TEST_CASE("several sets share the helpers, with more data than the staging area holds") {
    const Job job({.threads = 3});
    const std::vector sets{job.world.duplicate(), job.world.duplicate({.lanes = 2}), job.world};
    on_threads(3, [&](int index) { check_large_sum(sets[index]); });
}

TEST_CASE("each runtime of a process has helpers of its own") {
    const JobWithStores job;
    SKIP_IF(job.size != 1);
    on_threads(2, [&](int rank) {
        Config config = job.config("helpers", rank, 2);
        config.threads = 3;
        const Runtime runtime(config);
        check_large_sum(runtime.world());
        CHECK(comes_true([] { return helper_threads().size() >= 4; }));
        runtime.world().barrier().get();
    });
}
