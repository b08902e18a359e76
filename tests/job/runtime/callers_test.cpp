// Tasks and threads that share a set. It takes at least two ranks.
#include <array>
#include <coroutine>
#include <functional>
#include <optional>

#include "support/job.hpp"

using namespace std::chrono_literals;
using namespace tutti;
using namespace tutti::test;

namespace {

/// Orders two tasks whatever the load: the one with turn 1 goes on once the one with turn 0 has made its call.
struct Turns {
    Task<> await(int turn) {
        while (next < turn) co_await sleep_for(1ms);
        ++next;
    }

    int next = 0;
};

/// What two tasks have reduced, 1 and 100 from each rank.
struct Metrics {
    void check_right(const Job& job) const {
        CHECK(sums[0] == job.size);
        CHECK(sums[1] == 100 * job.size);
    }

    void check_refused() const {
        CHECK(!sums[0]);
        CHECK(!sums[1]);
    }

    Turns turns;
    std::array<std::optional<int>, 2> sums;
};

int turn_of(int index, bool is_reversed) { return is_reversed ? 1 - index : index; }

Task<> reduce_metric(ProcessSet set, Metrics& metrics, int index, bool is_reversed) {
    co_await metrics.turns.await(turn_of(index, is_reversed));
    metrics.sums[index] = co_await set.allreduce_value(index == 0 ? 1 : 100);
}

Task<> reduce_loss(ProcessSet set, Metrics& metrics) { metrics.sums[0] = co_await set.allreduce_value(1); }
Task<> reduce_accuracy(ProcessSet set, Metrics& metrics) { metrics.sums[1] = co_await set.allreduce_value(100); }

Task<> reduce_both(const ProcessSet& set, Metrics& metrics, bool is_reversed) {
    return when_all(reduce_metric(set, metrics, 0, is_reversed), reduce_metric(set, metrics, 1, is_reversed));
}

Task<> reduce_on_own_duplicate(ProcessSet set, Metrics& metrics, int index, bool is_reversed) {
    co_await metrics.turns.await(turn_of(index, is_reversed));
    const ProcessSet own = set.duplicate();
    metrics.sums[index] = co_await own.allreduce_value(index == 0 ? 1 : 100);
}

Task<> pass_metric_on(ProcessSet set, Metrics& metrics, int index, bool is_reversed) {
    co_await metrics.turns.await(turn_of(index, is_reversed));
    const std::array mine{index == 0 ? set.size() : 100 * set.size()};
    std::array theirs{0};
    co_await when_all(set.send(mine, (set.rank() + 1) % set.size()),
                      set.receive(theirs, (set.rank() + set.size() - 1) % set.size()));
    metrics.sums[index] = theirs[0];
}

Task<> send_in_turn(ProcessSet set, Turns& turns, int turn) {
    co_await turns.await(turn);
    co_await set.send(std::span(&turn, 1), 0);
}

Task<> note_error(Task<> task, std::vector<Error>& errors) {
    try {
        co_await task;
    } catch (const Error& error) {
        errors.push_back(error);
    }
}

Task<> wait_until(std::function<bool()> condition) {
    while (!condition()) co_await sleep_for(1ms);
}

/// Each `Term` gives another coroutine.
template <int Term>
Task<> reduce_and_fulfil(ProcessSet set, Promise done) {
    const int sum = co_await set.allreduce_value(Term);
    CHECK(sum >= Term);
    done.fulfil();
}

Task<> await_future(Future<> future) { co_await future; }

Task<> wait_for_sum(ProcessSet /*unused*/, const Metrics& metrics) {
    while (!metrics.sums[0]) co_await sleep_for(1ms);
}

/// An awaitable of the program's, whose setter resumes the waiting task inside its own.
struct Event {
    bool await_ready() const noexcept { return is_set; }
    void await_suspend(std::coroutine_handle<> awaiter) noexcept { waiting = awaiter; }
    void await_resume() const noexcept {}

    void set() {
        is_set = true;
        if (waiting) waiting.resume();
    }

    bool is_set = false;
    std::coroutine_handle<> waiting;
};

void check_out_of_order(const Error& error) { check_error(error, Errc::mismatch, {"side by side", "of its own"}); }

void check_out_of_order(Job& job, Task<> task) {
    check_out_of_order(error_of([&] { job.runtime.run(std::move(task)); }));
}

}  // namespace

TEST_CASE("tasks of one function that call a set in opposite orders get an error and no sum") {
    Job job;
    Metrics metrics;
    check_out_of_order(job, reduce_both(job.world, metrics, job.is_last()));
    metrics.check_refused();
}

TEST_CASE("tasks that capture their set, or are nested, get an error for opposite orders too") {
    Job job;
    const ProcessSet set = job.world.duplicate();
    Metrics metrics;
    // NOLINTNEXTLINE(*-capturing-lambda-coroutines): the closure outlives its tasks
    const auto task = [&](int index) -> Task<> { co_await reduce_metric(set, metrics, index, job.is_last()); };
    check_out_of_order(job, when_all(when_all(task(0), sleep_for(0ms)), when_all(task(1), sleep_for(0ms))));
    metrics.check_refused();
}

TEST_CASE("tasks that the ranks list in opposite orders get an error and no sum") {
    Job job;
    Metrics metrics;
    std::vector<Task<>> tasks;
    tasks.push_back(reduce_loss(job.world, metrics));
    tasks.push_back(reduce_accuracy(job.world, metrics));
    if (job.is_last()) std::ranges::reverse(tasks);
    check_out_of_order(job, when_all(tasks));
    metrics.check_refused();
}

TEST_CASE("spawned tasks that call a set in opposite orders get an error and no sum") {
    Job job;
    Metrics metrics;
    std::vector<Error> errors;
    const auto task = [&](int index) {
        return note_error(reduce_metric(job.world, metrics, index, job.is_last()), errors);
    };
    job.runtime.spawn(task(0));
    SUBCASE("both are spawned") { job.runtime.spawn(task(1)); }
    SUBCASE("one is run") { job.runtime.run(task(1)); }
    job.runtime.run(wait_until([&] { return errors.size() == 2 || metrics.sums[0] || metrics.sums[1]; }));
    metrics.check_refused();
    for (const Error& error : errors) check_out_of_order(error);
}

TEST_CASE("tasks that call out of their list's order do not pass for a rank that calls in turn") {
    Job job;
    Metrics metrics;
    if (job.is_last()) return check_out_of_order(job, reduce_both(job.world, metrics, true));
    check_out_of_order(error_of([&] {
        for (const int value : {1, 100}) (void)job.world.allreduce_value(value).get();
    }));
}

TEST_CASE("tasks that make their duplicates in opposite orders get an error and no sum") {
    Job job;
    for (const bool is_reversed : {false, job.is_last()}) {
        Metrics metrics;
        const bool do_all_agree = !job.world.any(is_reversed).get();
        Task<> both = when_all(reduce_on_own_duplicate(job.world, metrics, 0, is_reversed),
                               reduce_on_own_duplicate(job.world, metrics, 1, is_reversed));
        if (do_all_agree) {
            job.runtime.run(std::move(both));
            metrics.check_right(job);
        } else {
            std::vector<Error> errors;
            job.runtime.run(note_error(std::move(both), errors));
            REQUIRE(errors.size() == 1);
            check_out_of_order(errors[0]);
            metrics.check_refused();
        }
    }
}

TEST_CASE("tasks that share a tag get their own messages, or an error if their orders differ") {
    Job job;
    const auto both = [&](Metrics& metrics, bool is_reversed) {
        return when_all(pass_metric_on(job.world, metrics, 0, is_reversed),
                        pass_metric_on(job.world, metrics, 1, is_reversed));
    };
    for (const bool is_reversed : {false, true}) {
        Metrics metrics;
        job.runtime.run(both(metrics, is_reversed));
        metrics.check_right(job);
    }
    job.world.barrier().get();
    check_out_of_order(error_of([&] {
        Metrics metrics;
        job.runtime.run(both(metrics, job.is_last()));
        job.world.barrier().get();  // for the ranks between two that agree
    }));
}

TEST_CASE("threads that call a set from two lines in opposite orders get an error") {
    const Job job;
    std::array<std::function<void()>, 2> calls{
        [&] { (void)job.world.allreduce_value(1).get(); },
        [&] { (void)job.world.allreduce_value(100).get(); },
    };
    if (job.is_last()) std::swap(calls[0], calls[1]);
    calls[0]();
    std::thread([&] { check_out_of_order(error_of(calls[1])); }).join();
}

TEST_CASE("a set may pass between threads, and each rank may call from its own lines") {
    const Job job;
    const auto here = [&] { CHECK(job.world.allreduce_value(1).get() == job.size); };
    const auto there = [&] { CHECK(job.world.allreduce_value(2).get() == 2 * job.size); };
    const auto elsewhere = [&] { CHECK(job.world.allreduce_value(2).get() == 2 * job.size); };
    for (int turn = 0; turn < 3; ++turn) {
        here();
        if (job.rank == turn) there();
        if (job.rank != turn) std::thread(elsewhere).join();
    }
}

TEST_CASE("roots that have their own line may take turns while the set passes between threads") {
    const Job job;
    const auto broadcast = [&](int root) {
        std::array value{job.rank};
        if (job.rank == root) job.world.broadcast(value, {.root = root}).get();
        if (job.rank != root) job.world.broadcast(value, {.root = root}).get();
        CHECK(value[0] == root);
    };
    broadcast(0);
    std::thread([&] { CHECK_NOTHROW(broadcast(1)); }).join();
}

TEST_CASE("a task that only one rank has may be listed between two that share a set") {
    Job job;
    Metrics metrics;
    std::vector<Task<>> tasks;
    tasks.push_back(reduce_metric(job.world, metrics, 0, true));
    if (job.rank == 0) tasks.push_back(sleep_for(0ms));
    tasks.push_back(reduce_metric(job.world, metrics, 1, true));
    job.runtime.run(when_all(tasks));
    metrics.check_right(job);
}

// The unit test of fibers takes the labels through their whole period.
TEST_CASE("ranks may spawn different tasks in each step") {
    Job job;
    SKIP_IF(job.size > 2);
    const auto run_spawned = [&](Task<> (*coroutine)(ProcessSet, Promise), const ProcessSet& set) {
        Promise done;
        Future<> finished = done.future();
        job.runtime.spawn(coroutine(set, std::move(done)));
        job.runtime.run(await_future(std::move(finished)));
    };
    auto coroutine = reduce_and_fulfil<1>;
    SUBCASE("their coroutines differ") {
        if (job.is_last()) coroutine = reduce_and_fulfil<100>;
    }
    SUBCASE("one has spawned more before") {
        if (job.rank == 0) run_spawned(coroutine, job.world.subset({0}));
    }
    for (int step = 0; step < 100; ++step) run_spawned(coroutine, job.world);
}

TEST_CASE("tasks may share a set if they call it in the same order on all ranks") {
    Job job;
    for (const bool is_reversed : {false, true}) {
        Metrics metrics;
        job.runtime.run(reduce_both(job.world, metrics, is_reversed));
        metrics.check_right(job);
        CHECK(job.world.allreduce_value(1).get() == job.size);
    }
}

TEST_CASE("one rank may run tasks side by side where another calls get") {
    Job job;
    Metrics metrics;
    if (job.is_last()) {
        job.runtime.run(reduce_both(job.world, metrics, false));
    } else {
        metrics.sums = {job.world.allreduce_value(1).get(), job.world.allreduce_value(100).get()};
    }
    metrics.check_right(job);
}

TEST_CASE("the ranks may have different tasks beside the one that calls a set") {
    Job job;
    Metrics metrics;
    std::vector<Task<>> tasks;
    while (std::ssize(tasks) < job.rank) tasks.push_back(wait_for_sum(job.world, metrics));
    tasks.push_back(reduce_loss(job.world, metrics));
    if (job.rank == 0) job.runtime.spawn(sleep_for(0ms));
    job.runtime.run(when_all(tasks));
    CHECK(metrics.sums[0] == job.size);
}

TEST_CASE("tasks with a set each may come in any order, and at any place in their list") {
    Job job;
    std::array sets{job.world.duplicate(), job.world.duplicate()};
    Metrics metrics;
    std::vector<Task<>> tasks;
    for (const int index : {job.rank % 2, 1 - job.rank % 2})
        tasks.push_back(reduce_metric(sets[index], metrics, index, job.rank < 2));
    job.runtime.run(when_all(tasks));
    metrics.check_right(job);
}

TEST_CASE("the task for one neighbour meets that neighbour's task for the other side") {
    Job job;
    Turns turns;
    // NOLINTNEXTLINE(*-capturing-lambda-coroutines): the closure outlives its tasks
    const auto meet = [&](int side) -> Task<> {
        co_await turns.await(turn_of(side, job.rank % 2 == 0));
        const int neighbour = job.rank - 1 + 2 * side;
        if (neighbour < 0 || neighbour == job.size) co_return;
        const std::array mine{job.rank};
        std::array theirs{-1};
        co_await when_all(job.world.send(mine, neighbour), job.world.receive(theirs, neighbour));
        CHECK(theirs[0] == neighbour);
        if (job.size == 2) co_return;
        const ProcessSet pair = job.world.subset({job.rank, neighbour});
        const int sum = co_await pair.allreduce_value(job.rank);
        CHECK(sum == job.rank + neighbour);
    };
    job.runtime.run(when_all(meet(0), meet(1)));
}

TEST_CASE("several tasks may send with one tag to one that collects their messages") {
    Job job;
    Turns turns;
    if (job.is_last()) job.runtime.run(when_all(send_in_turn(job.world, turns, 1), send_in_turn(job.world, turns, 0)));
    for (int turn = 0; turn < 2 && job.rank == 0; ++turn) {
        std::array got{-1};
        job.world.receive(got, job.size - 1).get();
        CHECK(got[0] == turn);
    }
}

TEST_CASE("a task that another resumes is not taken for that other") {
    Job job;
    Event event;
    // NOLINTNEXTLINE(*-capturing-lambda-coroutines): the closure outlives its tasks
    const auto consume = [&]() -> Task<int> {
        if (job.is_last()) co_await sleep_for(1ms);  // so that the event is set before it waits
        co_await event;
        co_return co_await job.world.allreduce_value(1);
    };
    // NOLINTNEXTLINE(*-capturing-lambda-coroutines): the closure outlives its tasks
    const auto produce = [&]() -> Task<> {
        event.set();
        co_return;
    };
    CHECK(std::get<0>(job.runtime.run(when_all(consume(), produce()))) == job.size);
}
