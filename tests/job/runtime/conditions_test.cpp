// Forms of coroutine that compilers get wrong. GCC 12.2 breaks those with conditions only if they have no locals.
#include <coroutine>
#include <cstdint>
#include <stdexcept>

#include "support/job.hpp"

using namespace std::chrono_literals;
using namespace tutti;
using namespace tutti::test;

namespace {

Task<> count_if_any(ProcessSet world, bool vote, int& count) {
    if (co_await world.any(vote)) ++count;
}

Task<> count_while_any(ProcessSet world, int& count) {
    while (co_await world.any(count < 3)) ++count;
}

Task<> count_for_any(ProcessSet world, int& count) {
    for (; co_await world.any(count < 3); ++count) co_await sleep_for(1ms);
}

Task<int> switch_on_sum(ProcessSet world) {
    switch (co_await world.allreduce_value(world.rank() == 0 ? 2 : 0)) {
    case 2: co_return 20;
    default: co_return -1;
    }
}

Task<bool> true_after(std::chrono::milliseconds delay) {
    co_await sleep_for(delay);
    co_return true;
}

Task<> throw_if_true_after(std::chrono::milliseconds delay, std::shared_ptr<int> /*held*/) {
    if (co_await true_after(delay)) throw std::runtime_error("it was true");
}

struct CountingAwaiter : std::suspend_never {
    void await_resume() noexcept { ++resumptions; }
    CountingAwaiter& itself() noexcept { return *this; }

    int resumptions = 0;
};

Task<> await_by_reference(CountingAwaiter& awaiter) { co_await awaiter.itself(); }

struct alignas(64) CacheLine {
    char first = 0;
};

Task<> note_aligned_local(std::vector<std::uintptr_t>& addresses) {
    CacheLine line;
    co_await sleep_for(0ms);
    addresses.push_back(reinterpret_cast<std::uintptr_t>(&line));
}

}  // namespace

TEST_CASE("co_await works as the condition of if, while, for and switch") {
    Job job;
    int count = 0;
    job.runtime.run(count_if_any(job.world, false, count));
    CHECK(count == 0);
    job.runtime.run(count_if_any(job.world, job.is_last(), count));
    CHECK(count == 1);
    job.runtime.run(count_while_any(job.world, count));
    CHECK(count == 3);
    count = 0;
    job.runtime.run(when_all(count_for_any(job.world, count), true_after(1ms)));
    CHECK(count == 3);
    CHECK(job.runtime.run(switch_on_sum(job.world)) == 20);
}

TEST_CASE("a task with co_await as a condition frees its arguments, however it ends") {
    const auto held = std::make_shared<int>();
    {
        Job job({.log_level = LogLevel::error});
        (void)throw_if_true_after(0ms, held);
        CHECK_THROWS_WITH(job.runtime.run(throw_if_true_after(1ms, held)), "it was true");
        job.runtime.spawn(throw_if_true_after(1h, held));
        job.runtime.run(true_after(1ms));
        CHECK(held.use_count() == 2);
    }
    CHECK(held.use_count() == 1);
}

TEST_CASE("an awaiter that is returned by reference is not copied") {
    Job job;
    CountingAwaiter awaiter;
    job.runtime.run(await_by_reference(awaiter));
    CHECK(awaiter.resumptions == 1);
}

TEST_CASE("a task's local is aligned to a cache line if its type is") {
    Job job;
    std::vector<std::uintptr_t> addresses;
    std::vector<Task<>> tasks;
    while (tasks.size() < 8) tasks.push_back(note_aligned_local(addresses));
    job.runtime.run(when_all(tasks));
    REQUIRE(addresses.size() == 8);
    for (const std::uintptr_t address : addresses) CHECK(address % 64 == 0);
}
