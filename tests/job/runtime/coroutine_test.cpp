#include <array>
#include <atomic>
#include <memory>
#include <stdexcept>

#include "support/job.hpp"

using namespace std::chrono_literals;
using namespace tutti;
using namespace tutti::test;

namespace {

Task<int> value_of(int value) { co_return value; }

Task<int> sum_of_ranks(ProcessSet world) {
    std::array data{world.rank() + 1};
    co_await world.allreduce(data);
    co_return data[0];
}

Task<> throw_after(std::chrono::milliseconds delay, std::string text) {
    co_await sleep_for(delay);
    throw std::runtime_error(text);
}

Task<> set_after(std::chrono::milliseconds delay, bool& flag) {
    co_await sleep_for(delay);
    flag = true;
}

}  // namespace

TEST_CASE("a task is lazy, and gives its value or its exception") {
    Job job;
    bool ran = false;
    Task<> task = set_after(0ms, ran);
    CHECK_FALSE(ran);
    job.runtime.run(std::move(task));
    CHECK(ran);
    CHECK(job.runtime.run(sum_of_ranks(job.world)) == job.triangle());
    CHECK_THROWS_WITH(job.runtime.run(throw_after(0ms, "oh")), "oh");
}

TEST_CASE("a million tasks that end at once take no stack") {
    Job job;
    const auto count = []() -> Task<int> {
        int total = 0;
        for (int i = 0; i < 1'000'000; ++i) total += co_await value_of(1);
        co_return total;
    };
    CHECK(job.runtime.run(count()) == 1'000'000);
}

TEST_CASE("operations may be awaited in any order") {
    const auto body = [](Job& job) -> Task<> {
        std::vector<std::vector<int>> buffers;
        std::vector<Future<>> futures;
        for (std::size_t i = 0; i < 600; ++i) {
            futures.push_back(job.world.allreduce(buffers.emplace_back(i * 7, job.rank + 1)));
        }
        if (job.rank % 2 == 1) std::ranges::reverse(futures);
        for (Future<>& future : futures) co_await future;
        for (const auto& buffer : buffers) CHECK(buffer == std::vector(buffer.size(), job.triangle()));
    };
    Job job;
    job.runtime.run(body(job));
}

TEST_CASE("when_all gives the values of tasks and futures") {
    const auto body = [](Job& job) -> Task<> {
        Future<> barrier = job.world.barrier();
        auto [sum, nothing, owned] =
            co_await when_all(sum_of_ranks(job.world), barrier, offload([] { return std::make_unique<int>(7); }));
        CHECK(sum == job.triangle());
        CHECK(*owned == 7);

        std::vector<Task<int>> tasks;
        tasks.push_back(value_of(4));
        tasks.push_back(sum_of_ranks(job.world));
        const std::vector<int> values = co_await when_all(std::move(tasks));
        CHECK(values == std::vector{4, job.triangle()});

        std::vector<Future<>> none;
        co_await when_all(none);
    };
    Job job;
    job.runtime.run(body(job));
}

TEST_CASE("when_all waits for everything, then throws the error of the first in the list") {
    Job job;
    bool late = false;
    Task<> all = when_all(throw_after(10ms, "first"), throw_after(0ms, "second"), set_after(30ms, late));
    CHECK_THROWS_WITH(job.runtime.run(std::move(all)), "first");
    CHECK(late);
}

TEST_CASE("a coroutine whose operations all finish at once lets timers fire") {
    Job job;
    bool due = false;
    const auto until_due = [](ProcessSet world, const bool& flag) -> Task<> {
        for (std::array all{false}; !all[0];) {
            all[0] = flag;
            co_await world.allreduce(all, {.op = Op::min});
        }
    };
    job.runtime.run(when_all(until_due(job.world, due), set_after(5ms, due)));
    CHECK(due);
}

TEST_CASE("sleep_for lasts at least as long as it is told") {
    Job job;
    const auto start = std::chrono::steady_clock::now();
    job.runtime.run(sleep_for(20ms));
    CHECK(std::chrono::steady_clock::now() - start >= 20ms);
}

TEST_CASE("offload runs on another thread while the loop goes on") {
    const auto body = [](Job& job) -> Task<> {
        std::atomic<bool> reduced = false;
        auto work = offload([&] { return comes_true([&] { return reduced.load(); }); });
        co_await job.world.barrier();
        reduced = true;
        const bool saw_it = co_await work;
        CHECK(saw_it);
        const std::string text =
            co_await offload([](const std::string& word) { return word + word; }, std::string(40, 'a'));
        CHECK(text == std::string(80, 'a'));
    };
    Job job;
    job.runtime.run(body(job));
    CHECK_THROWS_WITH(offload([] { throw std::runtime_error("there"); }).get(), "there");
}

TEST_CASE("get works inside a coroutine and inside offloaded work") {
    const auto body = [](Job& job) -> Task<> {
        std::vector<int> data(100'000, job.rank + 1);
        job.world.allreduce(data).get();
        CHECK(data.back() == job.triangle());
        CHECK(offload([] { return 3; }).get() == 3);
        auto work = offload([&] { job.world.allreduce(data).get(); });
        co_await work;
        CHECK(data.back() == job.triangle() * job.size);
    };
    Job job;
    job.runtime.run(body(job));
}

TEST_CASE("another thread submits while the loop sleeps, or while the main thread is elsewhere") {
    Job job;
    const auto reduce_often = [&] {
        for (int i = 0; i < 200; ++i) {
            std::vector<int> data(i % 20 == 0 ? 200'000 : 3, job.rank + 1);
            job.world.allreduce(data).get();
            CHECK(data.back() == job.triangle());
        }
    };
    std::thread(reduce_often).join();
    const std::jthread beside(reduce_often);
    job.runtime.run(sleep_for(30ms));
}

TEST_CASE("a future may be made on one thread and awaited on another") {
    Job job;
    std::vector<int> data(1000, job.rank + 1);
    Future<> future;
    std::thread([&] { future = job.world.allreduce(data); }).join();
    job.runtime.run(when_all(future));
    CHECK(data.back() == job.triangle());
}

TEST_CASE("misuse of the runtime is refused") {
    Job job;
    const auto nested = [](Runtime& runtime) -> Task<> {
        (void)runtime.run(value_of(1));
        co_return;
    };
    check_error(error_of([&] { job.runtime.run(nested(job.runtime)); }), Errc::invalid_argument, {"co_await"});
    check_error(error_of([] { const Runtime second; }), Errc::invalid_argument, {"already"});

    Future<> barrier = job.world.barrier();
    barrier.get();
    check_error(error_of(std::move(barrier)), Errc::invalid_argument, {"empty"});

    job.runtime.leave();
    check_error(error_of(job.world.barrier()), Errc::closed, {"left the job"});
    check_error(error_of(offload([] {})), Errc::closed);
}

TEST_CASE("run passes arguments and returns the task's status") {
    const auto body = [](ProcessSet world, int status) -> Task<int> {
        co_await world.barrier();
        co_return status;
    };
    CHECK(run(body, 3) == 3);
    CHECK(run([](ProcessSet) { return throw_after(0ms, "expected by the test"); }) == 1);
}
