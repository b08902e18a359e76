#include <tutti/asio.hpp>

#include <boost/asio/bind_cancellation_slot.hpp>
#include <boost/asio/bind_executor.hpp>
#include <boost/asio/cancellation_signal.hpp>
#include <boost/asio/co_spawn.hpp>
#include <boost/asio/deferred.hpp>
#include <boost/asio/io_context.hpp>
#include <boost/asio/strand.hpp>
#include <boost/asio/thread_pool.hpp>
#include <boost/asio/use_awaitable.hpp>
#include <boost/asio/use_future.hpp>

#include <array>
#include <atomic>

#include "support/job.hpp"

using namespace tutti;
using namespace tutti::test;
namespace asio = boost::asio;

namespace {

void rethrow_any(const std::exception_ptr& error) {
    if (error) std::rethrow_exception(error);
}

asio::awaitable<void> await_every_kind(Job& job) {
    std::vector<int> data(300'000, job.rank + 1);
    co_await async_wait(job.world.allreduce(data), asio::use_awaitable);
    CHECK(data.back() == job.triangle());

    const std::vector<int> ranks = co_await async_wait(job.world.allgather_value(job.rank), asio::use_awaitable);
    CHECK(ranks == job.world.members());

    const std::optional<ProcessSet> alone = co_await async_wait(job.world.split(job.rank), asio::use_awaitable);
    CHECK((alone && alone->size() == 1));

    auto work = offload([] { return std::make_unique<int>(7); });
    const std::unique_ptr<int> owned = co_await async_wait(std::move(work), asio::use_awaitable);
    CHECK(*owned == 7);

    co_await async_wait(job.world.broadcast(data, {.root = -1}), asio::use_awaitable);
}

asio::awaitable<void> await_for_ever(ProcessSet set) {
    std::vector<int> data(1000);
    co_await async_wait(set.allreduce(data), asio::use_awaitable);
    FAIL_CHECK("the handler of a destroyed context has run");
}

}  // namespace

TEST_CASE("an Asio coroutine gets every kind of value, and errors") {
    Job job;
    asio::io_context context;
    asio::co_spawn(context, await_every_kind(job), rethrow_any);
    check_error(error_of([&] { context.run(); }), Errc::invalid_argument, {"root"});
}

TEST_CASE("use_future and deferred are tokens too") {
    Job job;
    CHECK(async_wait(job.world.any(job.is_last()), asio::use_future).get());
    auto later = async_wait(job.world.broadcast_value(job.rank + 5), asio::deferred);
    CHECK(std::move(later)(asio::use_future).get() == 5);
    check_error(error_of([] { async_wait(Future<>(), asio::use_future).get(); }), Errc::invalid_argument, {"empty"});
}

TEST_CASE("a callback runs on its executor, never inside the call, and its context waits for it") {
    Job job;
    asio::io_context context;
    const auto strand = asio::make_strand(context);
    int calls = 0;
    const auto count = [&](const std::exception_ptr& error) {
        CHECK_FALSE(error);
        CHECK(strand.running_in_this_thread());
        ++calls;
    };
    Future<> finished = job.world.barrier();
    REQUIRE(comes_true([&] { return finished.ready(); }));
    async_wait(strand, std::move(finished), count);
    CHECK(calls == 0);

    if (job.rank > 0) job.await_cue();
    async_wait(job.world.barrier(), asio::bind_executor(strand, count));
    if (job.rank == 0) {
        context.poll();
        CHECK(calls == 1);
        CHECK_FALSE(context.stopped());
        job.cue_others();
    }
    context.run();
    CHECK(calls == 2);
}

TEST_CASE("many waits finish on a pool of threads") {
    Job job;
    asio::thread_pool pool(3);
    std::vector buffers(500, std::vector(50, job.rank + 1));
    std::atomic<int> right = 0;
    for (auto& buffer : buffers) {
        async_wait(pool.get_executor(), job.world.allreduce(buffer), [&](const std::exception_ptr& error) {
            right += !error && buffer.back() == job.triangle() ? 1 : 0;
        });
    }
    pool.join();
    CHECK(right == 500);
}

TEST_CASE("only terminal cancellation counts, and it aborts the set on all members") {
    Job job;
    if (job.rank > 0) {
        REQUIRE(comes_true([&] { return job.world.failed(); }));
        return check_error(error_of(job.world.barrier()), Errc::aborted, {"rank 0"});
    }
    asio::io_context context;
    asio::cancellation_signal signal;
    async_wait(context.get_executor(), job.world.barrier(), asio::bind_cancellation_slot(signal.slot(), rethrow_any));
    signal.emit(asio::cancellation_type::partial | asio::cancellation_type::total);
    CHECK(context.poll() == 0);
    CHECK_FALSE(job.world.failed());
    signal.emit(asio::cancellation_type::terminal);
    check_error(error_of([&] { context.run(); }), Errc::aborted);
    CHECK_FALSE(signal.slot().has_handler());
}

TEST_CASE("any cancellation withdraws a receive that nothing has matched, and the set stays healthy") {
    Job job;
    std::array<int, 1> data{};
    for (const auto type : {asio::cancellation_type::total, asio::cancellation_type::terminal}) {
        asio::io_context context;
        asio::cancellation_signal signal;
        async_wait(context.get_executor(), job.world.receive(data, 1 - job.rank),
                   asio::bind_cancellation_slot(signal.slot(), rethrow_any));
        signal.emit(type);
        check_error(error_of([&] { context.run(); }), Errc::cancelled);
        async_wait(context.get_executor(), job.world.receive(data, 1 - job.rank),
                   rethrow_any);  // ends with the context
    }
    CHECK_NOTHROW(job.world.barrier().get());
}

TEST_CASE("destroying a context aborts what it waits for") {
    Job job;
    if (job.rank == 0) {
        asio::io_context context;
        asio::co_spawn(context, await_for_ever(job.world), rethrow_any);
        context.poll();
    }
    REQUIRE(comes_true([&] { return job.world.failed(); }));
    check_error(error_of(job.world.barrier()), Errc::aborted, {"rank 0"});
}

TEST_CASE("a promise completes its handler, even after the rank has left") {
    Job job;
    asio::io_context context;
    Promise promise;
    async_wait(context.get_executor(), promise.future(), rethrow_any);
    job.runtime.leave();
    const std::jthread other([&] { promise.fulfil(); });
    CHECK(context.run() == 1);
}
