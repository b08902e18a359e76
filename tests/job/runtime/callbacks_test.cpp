#include <array>
#include <atomic>
#include <latch>
#include <memory>
#include <stdexcept>

#include "job/runtime/jobs_from_code.hpp"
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

Future<int> listen_to(const ProcessSet& set, int peer) { return set.receive_value<int>(peer, {.timeout = forever}); }

/// Listens again whatever the outcome.
void keep_listening(const std::function<Future<>()>& listen, std::atomic<int>& calls) {
    listen().then([&](Future<> future) {
        (void)error_of(std::move(future));
        ++calls;
        keep_listening(listen, calls);
    });
}

/// Listens through `when_any`, and replaces each wait that ends.
struct AnyListener {
    AnyListener(std::function<Future<>()> start, bool survives) : listen(std::move(start)), survives_errors(survives) {
        for (Future<>& wait : waits) wait = listen();
        go_on();
    }

    void go_on() {
        when_any(waits).then([this](Future<std::size_t> first) {
            ++calls;
            Future<>& wait = waits.at(first.get());
            if (!survives_errors) wait.get();
            if (survives_errors) (void)error_of(std::move(wait));
            wait = listen();
            go_on();
        });
    }

    std::function<Future<>()> listen;
    bool survives_errors;
    std::array<Future<>, 2> waits;
    std::atomic<int> calls = 0;
};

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

TEST_CASE("leaving waits for a callback that has made and left another runtime") {
    Job job;
    std::atomic<bool> has_ended = false;
    std::latch has_left_other(1);
    job.world.barrier().then([&](Future<> /*future*/) {
        Runtime({.rank = 0, .size = 1}).leave();
        has_left_other.count_down();
        pause_for(30ms);
        has_ended = true;
    });
    has_left_other.wait();
    job.runtime.leave();
    CHECK(has_ended);
}

TEST_CASE("the callback of a future that has finished at once belongs to that future's runtime") {
    const JobWithStores job;
    const auto fail = [](auto /*future*/) { throw std::range_error("expected by the test"); };
    Runtime any({.rank = 0, .size = 1});
    Runtime refusing(job.config("job", job.rank, job.size));
    Future<> finished = any.world().barrier();
    CHECK(finished.wait_for(forever));
    when_any(finished).then(fail);
    refusing.world().subset({(job.rank + 1) % job.size}).barrier().then(fail);
    CHECK_THROWS_AS(any.leave(), std::range_error);
    CHECK_THROWS_AS(refusing.leave(), std::range_error);
}

TEST_CASE("leaving lets a callback have the reply for which it waits without a deadline") {
    Job job;
    std::atomic<int> reply = 0;
    if (job.rank == 0) {
        finished_future().then([&](Future<> /*future*/) {
            Future<int> answer = listen_to(job.world, 1);
            job.world.barrier().get();
            reply = answer.get();
        });
    } else {
        job.world.barrier().get();
        pause_for(30ms);
        if (job.rank == 1) job.world.send_value(7, 0).get();
    }
    job.runtime.leave();
    CHECK(reply == (job.rank == 0 ? 7 : 0));
}

TEST_CASE("leaving ends a callback's wait for a message that never comes") {
    Job job({.timeout = 2s});
    std::atomic<bool> is_closed = false;
    finished_future().then(
        [&](Future<> /*future*/) { is_closed = error_of(listen_to(job.world, job.rank)).code() == Errc::closed; });
    job.runtime.leave();
    CHECK(is_closed);
}

TEST_CASE("the orderly end of a listener may escape from it") {
    Job job;
    std::atomic<int> calls = 0;
    const auto take = [&](auto future) {
        ++calls;
        (void)future.get();
        ++calls;
    };
    if (job.rank > 0) return;
    Future<int> cancelled = listen_to(job.world, 0);
    CHECK(cancelled.cancel());
    std::move(cancelled).then(take);
    listen_to(job.world, 1).then(take);
    CHECK(comes_true([&] { return calls == 2; }));
    listen_to(job.world, 0).then(take);
    job.world.when_failed().then(take);
    CHECK_NOTHROW(job.runtime.leave());
    CHECK(calls == 4);
}

TEST_CASE("a listener that listens again after every error stops when its rank leaves") {
    Job job({.timeout = 20s});
    if (job.rank > 0) return;
    const std::span<int> data;
    std::array<std::atomic<int>, 3> calls{};
    const std::array<std::function<Future<>()>, 3> listens{
        [&] { return job.world.receive(data, 0, {.timeout = forever}); },
        [&] { return job.world.when_failed(); },
        [&] { return job.world.receive(data, 1, {.timeout = forever}); },
    };
    for (std::size_t index = 0; index < listens.size(); ++index) keep_listening(listens[index], calls[index]);
    CHECK(comes_true([&] { return calls[2] > 1; }));
    CHECK_NOTHROW(job.runtime.leave());
    CHECK(calls[0] == 1);
    CHECK(calls[1] == 1);
}

TEST_CASE("a listener on when_any stops when its rank leaves, and its orderly end may escape") {
    Job job({.timeout = 20s});
    if (job.rank > 0) return;
    const std::span<int> data;
    const auto receive_from = [&](int peer) {
        return [&, peer] { return job.world.receive(data, peer, {.timeout = forever}); };
    };
    const auto when_failed = [&] { return job.world.when_failed(); };
    std::array<AnyListener, 4> waiting{
        {{receive_from(0), true}, {receive_from(0), false}, {when_failed, true}, {when_failed, false}}};
    AnyListener failing(receive_from(1), true);
    CHECK(comes_true([&] { return failing.calls > 2; }));
    CHECK_NOTHROW(job.runtime.leave());
    for (const AnyListener& listener : waiting) CHECK(listener.calls == 1);
}

TEST_CASE("a leave that is refused ends no listener") {
    Job job;
    Future<int> listening = listen_to(job.world, job.rank);
    Promise was_refused;
    const auto try_to_leave = [](Runtime& runtime, Promise& refused) -> Task<> {
        finished_future().then([&](Future<> /*future*/) {
            check_error(error_of([&] { runtime.leave(); }), Errc::invalid_argument, {"cannot leave"});
            refused.fulfil();
        });
        co_await refused.future();
    };
    std::atomic<bool> has_listener_run = false;
    job.world.when_failed().then([&](Future<> /*future*/) { has_listener_run = true; });
    job.runtime.run(try_to_leave(job.runtime, was_refused));
    CHECK_FALSE(has_listener_run);
    job.world.send_value(7, job.rank).get();
    CHECK(listening.get() == 7);
    job.runtime.run(sleep_for(1ms));
    job.runtime.leave();
}
