#include "actors/runtime/resume_queue.hpp"

#include <doctest/doctest.h>

#include <array>

using namespace tutti::detail;

TEST_CASE("a coroutine is withdrawn once, from a short queue or a long one, and can come again") {
    std::array<long, 1000> frames{};
    const auto handle = [&](std::size_t index) { return std::coroutine_handle<>::from_address(&frames.at(index)); };
    ResumeQueue queue;
    for (std::size_t index = 0; index < frames.size(); ++index) {
        REQUIRE(!queue.withdraw(handle(index)));
        queue.push_back(handle(index));
        if (index % 2 == 0) continue;
        REQUIRE(queue.withdraw(handle(index / 2)));
        REQUIRE(!queue.withdraw(handle(index / 2)));
    }
    CHECK(std::ranges::count(queue, std::coroutine_handle<>()) == 500);
    queue.push_back(handle(0));
    CHECK(queue.withdraw(handle(0)));

    ResumeQueue other;
    other.take_over(queue);
    CHECK(!queue.withdraw(handle(999)));
    queue.swap(other);
    CHECK(queue.withdraw(handle(999)));
}
