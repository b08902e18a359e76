// Forms of coroutine that compilers get wrong. GCC 12.2 breaks those with conditions only if they have no locals.
#include <sys/wait.h>
#include <unistd.h>

#include <coroutine>
#include <cstdint>
#include <cstdlib>
#include <stdexcept>

#include "support/job.hpp"

using namespace std::chrono_literals;
using namespace tutti;
using namespace tutti::test;

namespace {

Task<> count_if_any(ProcessSet world, bool vote, int& count) {
    if (co_await world.any(vote)) ++count;
}

Future<> future_of_arm(int& arms) {
    ++arms;
    return {};
}

Task<> end_at_once() { co_return; }

Task<> task_of_arm(int& arms) {
    ++arms;
    return end_at_once();
}

template <auto arm>
Task<> await_either(bool is_first, int& first, int& second) {
    co_await (is_first ? arm(first) : arm(second));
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

TEST_CASE("a conditional in an awaited expression runs one arm, or ends the program and names the cause") {
    constexpr int named_the_cause = 7;
    for (const auto await : {await_either<future_of_arm>, await_either<task_of_arm>}) {
        const pid_t child = ::fork();
        if (child == 0) {
            set_log_sink([](const LogRecord& record) {
                if (record.message.find("both arms of `?:`") != std::string_view::npos) std::_Exit(named_the_cause);
            });
            int first = 0;
            int second = 0;
            Task<> task = await(true, first, second);
            tutti::detail::Starter::start(task);
            std::_Exit(first == 1 && second == 0 ? 0 : 1);
        }
        int status = 0;
        ::waitpid(child, &status, 0);
        CHECK((WIFEXITED(status) && (WEXITSTATUS(status) == 0 || WEXITSTATUS(status) == named_the_cause)));
    }
}
