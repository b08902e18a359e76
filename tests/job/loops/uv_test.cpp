#include <uv.h>

#include <array>
#include <functional>

#include "support/job.hpp"

using namespace std::chrono_literals;
using namespace tutti;
using namespace tutti::test;

namespace {

/// The program's loop. It must close cleanly in the end.
struct HostLoop {
    HostLoop() {
        REQUIRE(uv_loop_init(&loop) == 0);
        uv_timer_init(&loop, &timer);
        timer.data = this;
    }

    ~HostLoop() {
        uv_close(reinterpret_cast<uv_handle_t*>(&timer), nullptr);
        run();
        CHECK(uv_loop_close(&loop) == 0);
    }

    void run() { uv_run(&loop, UV_RUN_DEFAULT); }

    /// Calls `action` from a timer of the program's.
    void soon(std::function<void()> action) {
        on_timer = std::move(action);
        uv_timer_start(&timer, [](uv_timer_t* due) { static_cast<HostLoop*>(due->data)->on_timer(); }, 2, 0);
    }

    /// An awaitable of the program's.
    auto tick() {
        struct Awaiter : std::suspend_always {
            void await_suspend(std::coroutine_handle<> awaiter) const { host->soon(awaiter); }
            HostLoop* host;
        };
        return Awaiter{{}, this};
    }

    uv_loop_t loop{};
    uv_timer_t timer{};
    std::function<void()> on_timer;
};

/// A coroutine type of the program's.
struct Eager {
    struct promise_type {
        Eager get_return_object() noexcept { return {std::coroutine_handle<promise_type>::from_promise(*this)}; }
        std::suspend_never initial_suspend() const noexcept { return {}; }
        std::suspend_always final_suspend() const noexcept { return {}; }
        void return_void() const noexcept {}
        void unhandled_exception() const noexcept { std::terminate(); }
    };

    std::coroutine_handle<> handle;
};

Task<int> add_ranks(ProcessSet world, std::size_t count) {
    std::vector<int> data(count, world.rank() + 1);
    co_await world.allreduce(data);
    co_return data.back();
}

Task<> meet(ProcessSet world, bool& has_met) {
    co_await world.barrier();
    has_met = true;
}

Task<> fail_soon() {
    co_await sleep_for(1ms);
    throw Error(Errc::system, "expected by the test");
}

}  // namespace

TEST_CASE("uv_run returns once the spawned tasks have ended, and at once without any") {
    HostLoop host;
    Runtime runtime(host.loop);
    host.run();

    std::vector<int> sums;
    const auto body = [](ProcessSet world, std::vector<int>& results) -> Task<> {
        co_await sleep_for(2ms);
        const auto [small, large] = co_await when_all(add_ranks(world, 1), add_ranks(world, 3'000'000));
        const int offloaded = co_await offload([] { return 7; });
        results = {small, large, offloaded};
    };
    runtime.spawn(body(runtime.world(), sums));
    CHECK(sums.empty());
    host.run();
    CHECK(sums == std::vector{3, 3, 7});
    runtime.leave();
}

TEST_CASE("the program's handles are served while an operation waits") {
    HostLoop host;
    Job job(host.loop);
    bool has_met = false;
    if (job.rank == 0) {
        host.soon([&] { job.cue_others(); });
    } else {
        job.await_cue();
    }
    job.runtime.run(meet(job.world, has_met));
    CHECK(has_met);
}

TEST_CASE("a coroutine whose operations all finish at once lets the program's timers fire") {
    HostLoop host;
    Job job(host.loop);
    bool due = false;
    const auto until_due = [](ProcessSet alone, const bool& flag) -> Task<> {
        while (!flag) co_await alone.barrier();
    };
    host.soon([&] { due = true; });
    job.runtime.run(until_due(job.world.subset({job.rank}), due));
    CHECK(due);
}

TEST_CASE("a coroutine that the program's own callback resumed still suspends on a future") {
    HostLoop host;
    Job job(host.loop);
    bool has_met = false;
    const auto body = [](HostLoop& loop, Job& own, bool& flag) -> Task<> {
        co_await loop.tick();
        if (own.rank == 0) loop.soon([&own] { own.cue_others(); });
        co_await meet(own.world, flag);
        co_await loop.tick();
    };
    if (job.rank > 0) job.await_cue();
    job.runtime.spawn(body(host, job, has_met));
    host.run();
    CHECK(has_met);
}

TEST_CASE("leave throws what escaped from a spawned task") {
    HostLoop host;
    Job job(host.loop);
    job.runtime.spawn(fail_soon());
    host.run();
    check_error(error_of([&] { job.runtime.leave(); }), Errc::system, {"expected by the test"});
    check_error(error_of([&] { job.runtime.spawn(fail_soon()); }), Errc::closed);
}

TEST_CASE("leaving destroys the unfinished tasks, and aborts their sets") {
    HostLoop host;
    bool has_met = false;
    Job job(host.loop);
    if (job.rank > 0) {
        REQUIRE(comes_true([&] { return job.world.failed(); }));
        return check_error(error_of(job.world.barrier()), Errc::aborted, {"rank 0"});
    }
    job.runtime.spawn(meet(job.world, has_met));
    job.runtime.spawn(sleep_for(1h));
    uv_run(&host.loop, UV_RUN_NOWAIT);
    job.runtime.spawn(fail_soon());
    job.runtime.leave();
    CHECK_FALSE(has_met);
}

TEST_CASE("the program's own coroutines may be waiting when it leaves, and be destroyed later") {
    HostLoop host;
    Job job(host.loop);
    bool has_woken = false;
    const auto nap = [](std::chrono::milliseconds time, bool& flag) -> Eager {
        co_await sleep_for(time);
        flag = true;
    };
    const std::array coroutines{nap(0ms, has_woken), nap(1h, has_woken)};
    std::string logged;
    set_log_sink([&](const LogRecord& record) { logged += record.message; });
    job.runtime.leave();
    set_log_sink({});
    host.run();
    for (const Eager& coroutine : coroutines) coroutine.handle.destroy();
    CHECK_FALSE(has_woken);
    CHECK(logged.find("2 waiting coroutines") != std::string::npos);
}

TEST_CASE("only the loop's thread may run, spawn and leave, and no coroutine may leave") {
    HostLoop host;
    Job job(host.loop);
    std::thread([&] {
        check_error(error_of([&] { job.runtime.run(fail_soon()); }), Errc::invalid_argument, {"thread"});
        check_error(error_of([&] { job.runtime.spawn(fail_soon()); }), Errc::invalid_argument, {"thread"});
        check_error(error_of([&] { job.runtime.leave(); }), Errc::invalid_argument, {"thread"});
        job.world.barrier().get();
    }).join();
    const auto leave = [](Runtime& runtime) -> Task<> {
        runtime.leave();
        co_return;
    };
    job.runtime.spawn(leave(job.runtime));
    host.run();
    check_error(error_of([&] { job.runtime.leave(); }), Errc::invalid_argument, {"coroutine"});
}

TEST_CASE("without a loop of the program's, spawned tasks advance inside run") {
    Job job;
    bool has_met = false;
    job.runtime.spawn(meet(job.world, has_met));
    const auto until = [](const bool& flag) -> Task<> {
        while (!flag) co_await sleep_for(1ms);
    };
    job.runtime.run(until(has_met));
    CHECK(has_met);
}

TEST_CASE("two runtimes share the program's loop, and leave in either order") {
    for (const bool is_first_to_leave : {true, false}) {
        HostLoop host;
        Job job(host.loop);
        Runtime other(host.loop, {.rank = 0, .size = 1});
        std::array<bool, 3> has_met{};
        other.spawn(meet(job.world, has_met[0]));
        job.runtime.spawn(meet(other.world(), has_met[1]));
        host.run();

        (is_first_to_leave ? job.runtime : other).leave();
        Runtime& remaining = is_first_to_leave ? other : job.runtime;
        remaining.run(meet(remaining.world(), has_met[2]));
        CHECK(has_met == std::array{true, true, true});
    }
}
