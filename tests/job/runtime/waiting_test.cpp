#include <array>
#include <cmath>

#include "support/job.hpp"

using namespace std::chrono_literals;
using namespace tutti;
using namespace tutti::test;

TEST_CASE("giving up a wait harms nothing") {
    const Job job;
    if (job.rank > 0) job.await_cue();
    Future<int> sum = job.world.allreduce_value(job.rank + 1);
    if (job.rank == 0) {
        for (const double seconds : {-1.0, 0.0, std::nan(""), 1e-5, 0.02})
            CHECK_FALSE(sum.wait_for(std::chrono::duration<double>(seconds)));
        job.cue_others();
    }
    CHECK(sum.wait_for(forever));
    CHECK(sum.wait_for(0s));
    CHECK(sum.get() == job.triangle());
    check_error(error_of([&] { sum.wait_for(1s); }), Errc::invalid_argument, {"empty"});
}

TEST_CASE("wait_for sees a promise, offloaded work and an error") {
    const Job job;
    Promise promise;
    const Future<> promised = promise.future();
    CHECK_FALSE(promised.wait_for(1ms));
    const Future<> work = offload([&] { promise.fulfil(); });
    CHECK(promised.wait_for(std::chrono::hours::max()));
    CHECK(work.wait_for(1min));

    Future<int> failing = job.world.broadcast_value(1, {.root = -1});
    CHECK(failing.wait_for(1min));
    check_error(error_of(std::move(failing)), Errc::invalid_argument, {"root"});
}

TEST_CASE("when_any gives the futures one by one as they finish, and skips those that were taken") {
    Job job;
    constexpr std::array order{2, 0, 3, 1};
    const auto take_all = [](ProcessSet world, std::span<const int> tags) -> Task<> {
        std::vector<Future<int>> receives;
        for (int tag = 0; tag < 4; ++tag) receives.push_back(world.receive_value<int>(1 - world.rank(), {.tag = tag}));
        for (const int tag : tags) {
            co_await world.barrier();
            co_await world.send_value(10 * tag, 1 - world.rank(), {.tag = tag});
            const std::size_t index = co_await when_any(receives);
            CHECK(std::cmp_equal(index, tag));
            CHECK(receives[index].ready());
            CHECK(receives[index].get() == 10 * tag);
        }
        check_error(error_of(when_any(receives)), Errc::invalid_argument, {"nothing to wait for"});
    };
    job.runtime.run(take_all(job.world, order));
    check_error(error_of(when_any(std::span<Future<>>())), Errc::invalid_argument, {"nothing to wait for"});
}

TEST_CASE("when_any takes futures of any type, and leaves their errors in them") {
    const Job job;
    Future<> failed = job.world.when_failed();
    Future<int> listening = job.world.receive_value<int>(1 - job.rank, {.timeout = forever});
    Promise promise;
    Future<> promised = promise.future();
    Future<std::size_t> first = when_any(failed, listening, promised);
    Future<std::size_t> nested = when_any(first);
    CHECK_FALSE(nested.wait_for(1ms));
    const std::jthread other([&] { promise.fail(std::make_exception_ptr(Error(Errc::system, "mine"))); });
    CHECK(nested.get() == 0);
    CHECK(first.get() == 2);
    check_error(error_of(std::move(promised)), Errc::system, {"mine"});
    CHECK(listening.cancel());
    job.world.barrier().get();
}

TEST_CASE("a when_any may be dropped, and its futures may be used meanwhile") {
    const Job job;
    Future<int> receive = job.world.receive_value<int>(1 - job.rank);
    for (int turn = 0; turn < 1000; ++turn) (void)when_any(receive);
    Future<std::size_t> first = when_any(receive);
    job.world.send_value(7, 1 - job.rank).get();
    CHECK(receive.get() == 7);
    CHECK(first.get() == 0);
}

TEST_CASE("abort withdraws a receive, and otherwise aborts the set") {
    const Job job;
    Future<int> receive = job.world.receive_value<int>(1 - job.rank);
    receive.abort();
    check_error(error_of(std::move(receive)), Errc::cancelled);
    const ProcessSet set = job.world.duplicate();
    job.world.barrier().get();
    if (job.rank > 0) set.when_failed().get();
    Future<> barrier = set.barrier();
    barrier.abort();
    check_error(error_of(std::move(barrier)), Errc::aborted, {"rank 0"});
}
