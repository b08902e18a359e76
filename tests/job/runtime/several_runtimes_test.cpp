#include <sys/wait.h>

#include <array>

#include "job/runtime/jobs_from_code.hpp"

using namespace std::chrono_literals;
using namespace tutti;
using namespace tutti::test;

namespace {

Task<int> count_members(ProcessSet set, std::chrono::milliseconds delay = {}) {
    co_await sleep_for(delay);
    co_return co_await set.allreduce_value(1);
}

Task<> await_in_place(Future<>& future) { co_await future; }

}  // namespace

TEST_CASE("jobs with overlapping members are made and left in any order") {
    const JobWithStores job;
    std::array<std::optional<Runtime>, 3> pairs;  // pair i lacks the launcher's rank i
    for (int pair = 0; pair < 3; ++pair) {
        if (pair != job.rank) pairs[pair].emplace(job.config(std::to_string(pair), (job.rank + 2 - pair) % 3, 2));
    }
    for (const auto& runtime : pairs) {
        if (runtime) check_sum(*runtime);
    }
    for (int step = 1; step <= 2; ++step) pairs[(job.rank + step) % 3].reset();
    check_sum(job.runtime);
}

TEST_CASE("the launcher's job may be left first, and promises and offload go on") {
    std::optional<JobWithStores> job(std::in_place);
    Runtime later(job->config("job", job->rank, 3));
    Promise earlier;
    Future<> of_earlier = earlier.future();
    job.reset();
    check_sum(later);
    CHECK(offload([] { return 7; }).get() == 7);
    const Future<> fulfilling = offload([&] {
        pause_for(10ms);
        earlier.fulfil();
    });
    later.run(await_in_place(of_earlier));
    check_sum(Runtime());
}

TEST_CASE("a failure stays in its job") {
    const JobWithStores job;
    const Runtime other(job.config("job", job.rank, 3));
    if (job.rank == 1) other.world().abort("expected by the test");
    check_error(error_of(other.world().barrier()), Errc::aborted, {"expected by the test"});
    check_sum(job.runtime);
}

TEST_CASE("tasks await the futures of other runtimes, in another order on each rank") {
    JobWithStores job;
    Runtime other(job.config("job", job.rank, 3));
    Runtime& runner = job.rank == 0 ? other : job.runtime;
    const std::array sets{job.world, other.world()};
    for (const auto delay : {0ms, 10ms * job.rank}) {
        const auto counts = runner.run(
            when_all(count_members(sets[job.rank % 2], delay), count_members(sets[1 - job.rank % 2], delay)));
        CHECK(counts == std::tuple(3, 3));
        CHECK(runner.run(count_members(job.world, delay)) == 3);
    }
}

TEST_CASE("another runtime's future can be cancelled, fail or be given up while a task awaits it") {
    JobWithStores job;
    const Runtime other({.rank = 0, .size = 1});
    const ProcessSet alone = other.world();
    std::array<int, 1> data{};
    const auto later = [](std::function<void()> action) -> Task<> {
        co_await sleep_for(1ms);
        action();
    };

    Future<> cancelled = alone.receive(data, 0);
    const auto cancel = [&] { CHECK(cancelled.cancel()); };
    check_error(error_of([&] { job.runtime.run(when_all(await_in_place(cancelled), later(cancel))); }),
                Errc::cancelled);

    {
        Runtime leaving({.rank = 0, .size = 1});
        leaving.spawn(
            [](ProcessSet set, std::span<int> into) -> Task<> { co_await set.receive(into, 0); }(alone, data));
        leaving.run(sleep_for(5ms));
    }
    CHECK_FALSE(alone.failed());

    Future<> failing = alone.receive(data, 0);
    const auto abort = [&] { alone.abort("expected by the test"); };
    check_error(error_of([&] { job.runtime.run(when_all(await_in_place(failing), later(abort))); }), Errc::aborted);
}

TEST_CASE("when_any takes futures of different runtimes") {
    JobWithStores job;
    const Runtime other(job.config("job", job.rank, 3));
    const std::array sets{job.world, other.world()};
    for (const std::size_t answered : {0, 1}) {
        std::vector<Future<int>> receives;
        for (const ProcessSet& set : sets) receives.push_back(set.receive_value<int>((job.rank + 2) % 3));
        Future<std::size_t> first = when_any(receives);
        job.world.barrier().get();
        sets[answered].send_value(5, (job.rank + 1) % 3).get();
        CHECK(first.get() == answered);
        CHECK(receives[answered].get() == 5);
        receives.clear();
        job.world.barrier().get();
    }
}

TEST_CASE("each rank of a process logs under its own number, and at its own level") {
    std::vector<int> joined;
    set_log_sink([&](const LogRecord& record) {
        if (record.message.starts_with("has joined") || record.message.starts_with("has left"))
            joined.push_back(record.rank);
    });
    const auto store = std::make_shared<MemoryStore>();
    on_threads(3, [&](int rank) {
        Config config = config_with(store, rank, 3);
        if (rank > 0) config.log_level = LogLevel::info;
        check_sum(Runtime(config));
    });
    set_log_sink({});
    std::ranges::sort(joined);
    CHECK(joined == std::vector{1, 1, 2, 2});
}

TEST_CASE("a forked child is in none of its parent's jobs, and harms none") {
    const JobWithStores job;
    const Runtime other(job.config("job", job.rank, 3));
    const pid_t child = ::fork();
    if (child == 0) {
        const bool is_out =
            error_of(job.world.barrier()).code() == Errc::closed &&
            error_of(other.world().barrier()).code() == Errc::closed &&
            error_of([] { const Runtime own({.rank = 0, .size = 1}); }).code() == Errc::invalid_argument;
        ::_exit(is_out ? 0 : 1);
    }
    int status = -1;
    ::waitpid(child, &status, 0);
    CHECK(status == 0);
    check_sum(other);
    check_sum(job.runtime);
}
