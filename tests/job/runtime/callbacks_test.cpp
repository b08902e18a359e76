#include <array>
#include <atomic>
#include <latch>
#include <memory>
#include <stdexcept>

#include "support/job.hpp"
#include "support/logged.hpp"

using namespace std::chrono_literals;
using namespace tutti;
using namespace tutti::test;

namespace {

Future<> finished_future() {
    Promise promise;
    promise.fulfil();
    return promise.future();
}

/// Each callback attaches the next.
void count_down(int left, const std::function<Future<>()>& start, std::atomic<int>& calls) {
    if (left == 0) return;
    start().then([left, &start, &calls](Future<> future) {
        future.get();
        ++calls;
        count_down(left - 1, start, calls);
    });
}

}  // namespace

TEST_CASE("a callback gets the finished future once, on another thread, with its value or its error") {
    Job job;
    std::atomic<int> calls = 0;
    Future<int> sum = job.world.allreduce_value(job.rank + 1);
    std::move(sum).then([&, own = std::make_unique<int>(job.triangle())](Future<int> future) {
        CHECK(future.ready());
        CHECK(future.get() == *own);
        ++calls;
    });
    CHECK_FALSE(sum.valid());  // NOLINT(bugprone-use-after-move)
    finished_future().then([&, caller = std::this_thread::get_id()](Future<> /*future*/) {
        CHECK(std::this_thread::get_id() != caller);
        ++calls;
    });
    job.world.subset({job.rank}).broadcast_value(1, {.root = -1}).then([&](Future<int> future) {
        check_error(error_of(std::move(future)), Errc::invalid_argument, {"root"});
        ++calls;
    });
    job.runtime.leave();
    CHECK(calls == 3);
    check_error(error_of([] { Future<>().then([](Future<>) {}); }), Errc::invalid_argument, {"empty"});
}

TEST_CASE("a callback may start a collective and wait for it, and leaving waits for that") {
    Job job;
    int sum = 0;
    if (job.rank > 0) pause_for(20ms);
    job.world.barrier().then([&](Future<> barrier) {
        barrier.get();
        sum = job.world.allreduce_value(job.rank + 1).get();
        job.runtime.run(sleep_for(1ms));
    });
    job.runtime.leave();
    CHECK(sum == job.triangle());
}

TEST_CASE("callbacks may wait for each other, within a rank and across ranks") {
    Job job;
    constexpr int count = 6;
    std::vector<ProcessSet> sets;
    for (int index = 0; index < count; ++index) sets.push_back(job.world.duplicate());
    std::latch all_running(count);
    std::atomic<int> calls = 0;
    for (int index = 0; index < count; ++index) {
        finished_future().then([&, set = sets[job.rank == 0 ? index : count - 1 - index]](Future<> /*future*/) {
            set.barrier().get();
            all_running.arrive_and_wait();
            ++calls;
        });
    }
    job.runtime.leave();
    CHECK(calls == count);
}

TEST_CASE("a long chain of callbacks takes no stack") {
    Job job;
    std::atomic<int> calls = 0;
    const std::function<Future<>()> at_once = finished_future;
    const std::function<Future<>()> barrier = [&] { return job.world.barrier(); };
    count_down(100'000, at_once, calls);
    count_down(200, barrier, calls);
    job.runtime.leave();
    CHECK(calls == 100'200);
}

TEST_CASE("leave throws what escaped from a callback, and other callbacks and the set go on") {
    Job job;
    std::atomic<bool> has_run = false;
    job.world.barrier().then([](Future<> /*future*/) { throw std::range_error("expected by the test"); });
    job.world.barrier().then([&](Future<> /*future*/) { has_run = true; });
    CHECK(job.world.allreduce_value(1).get() == job.size);
    CHECK_THROWS_AS(job.runtime.leave(), std::range_error);
    CHECK(has_run);
}

TEST_CASE("leaving ends the waits that have no deadline, in callbacks and of callbacks") {
    Job job;
    std::atomic<int> closed = 0;
    const auto listen = [&] { return job.world.receive_value<int>(job.rank, {.timeout = forever}); };
    listen().then([&](Future<int> future) {
        closed += error_of(std::move(future)).code() == Errc::closed ? 1 : 0;
        closed += error_of(listen()).code() == Errc::closed ? 1 : 0;
    });
    job.world.when_failed().then(
        [&](Future<> future) { closed += error_of(std::move(future)).code() == Errc::closed ? 1 : 0; });
    job.runtime.leave();
    CHECK(closed == 3);
}

TEST_CASE("callbacks may leave, while the program leaves too") {
    std::atomic<int> calls = 0;
    const auto runtime = std::make_shared<Runtime>();
    for (Future<>& barrier : std::array{runtime->world().barrier(), runtime->world().barrier()}) {
        std::move(barrier).then([runtime, &calls](Future<> finished) {
            finished.get();
            runtime->leave();
            ++calls;
        });
    }
    runtime->leave();
    CHECK(comes_true([&] { return calls == 2; }));
}

TEST_CASE("a promise's callback may outlive the runtime") {
    std::optional<Runtime> runtime(std::in_place);
    std::atomic<bool> has_run = false;
    Promise promise;
    promise.future().then([&](Future<> future) {
        future.get();
        has_run = true;
    });
    runtime.reset();
    CHECK_FALSE(has_run);
    promise.fulfil();
    CHECK(comes_true([&] { return has_run.load(); }));
}

TEST_CASE("leaving warns of a callback that does not return, and gives it up at the deadline") {
    const Logged logged;
    Job job({.timeout = 60ms, .stall_warning = 20ms});
    const auto has_left = std::make_shared<std::latch>(1);
    finished_future().then([has_left](Future<> /*future*/) { has_left->wait(); });
    check_error(error_of([&] { job.runtime.leave(); }), Errc::timeout, {"callbacks"});
    has_left->count_down();
    CHECK(logged.count("for the program's callbacks") == 2);
}
