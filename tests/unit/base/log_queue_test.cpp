#include "base/log_queue.hpp"

#include <doctest/doctest.h>

#include <memory>
#include <string>
#include <vector>

using tutti::LogLevel;
using tutti::detail::LogQueue;

namespace {

std::vector<std::string> take_lines(LogQueue& queue) {
    std::vector<std::string> lines;
    while (!queue.empty()) lines.emplace_back(queue.take().line);
    return lines;
}

}  // namespace

TEST_CASE("a record comes out as it went in, and as a line") {
    const auto queue = std::make_unique<LogQueue>();
    const std::string message("two\nlines\0{}", 12);
    queue->push({LogLevel::info, 3, message});
    queue->push({LogLevel::error, -1, {}});
    const LogQueue::Entry first = queue->take();
    CHECK(first.record.level == LogLevel::info);
    CHECK(first.record.rank == 3);
    CHECK(first.record.message == message);
    CHECK(first.line == "tutti: rank 3: " + message + "\n");
    CHECK(queue->take().line == "tutti: \n");
}

TEST_CASE("a reader that stays two records behind loses none") {
    const auto queue = std::make_unique<LogQueue>();
    const auto text = [](int number) { return std::to_string(number) + std::string(1000, 'w'); };
    for (int number = 0; number < 4000; ++number) {
        queue->push({LogLevel::warning, 0, text(number)});
        if (number >= 2) REQUIRE(queue->take().record.message == text(number - 2));
    }
}

TEST_CASE("an entry that was taken outlasts the moving of the rest, and new records") {
    const auto queue = std::make_unique<LogQueue>();
    const auto other = std::make_unique<LogQueue>();
    for (const char* message : {"first", "second", "third"}) queue->push({LogLevel::info, -1, message});
    const LogQueue::Entry first = queue->take();
    queue->move_all_to(*other);
    queue->push({LogLevel::info, -1, "fourth"});
    CHECK(first.record.message == "first");
    CHECK(take_lines(*other) == std::vector<std::string>{"tutti: second\n", "tutti: third\n"});
}

TEST_CASE("records that do not fit are counted in their place, and warnings leave room for errors") {
    const auto queue = std::make_unique<LogQueue>();
    const std::string warning(1000, 'w');
    constexpr std::size_t flood = 2000;
    for (std::size_t turn = 0; turn < flood; ++turn) queue->push({LogLevel::warning, 0, warning});
    const std::size_t kept = queue->pushed();
    REQUIRE(kept < flood);
    queue->push({LogLevel::error, 0, "the cause"});
    queue->push({LogLevel::warning, 0, warning});

    const std::vector<std::string> lines = take_lines(*queue);
    REQUIRE(lines.size() == kept + 3);
    CHECK(lines[kept].ends_with("lacks " + std::to_string(flood - kept) + " records here\n"));
    CHECK(lines[kept + 1] == "tutti: rank 0: the cause\n");
    CHECK(lines[kept + 2].ends_with("lacks 1 record here\n"));

    queue->push({LogLevel::warning, 0, warning});
    CHECK(take_lines(*queue).size() == 1);
}

TEST_CASE("a message that is larger than the queue is cut, and errors alone cannot overrun it") {
    const auto queue = std::make_unique<LogQueue>();
    queue->push({LogLevel::error, 0, std::string(2 * LogQueue::capacity, 'e')});
    CHECK(queue->take().record.message.size() == LogQueue::longest_message);
    for (int turn = 0; turn < 100'000; ++turn) queue->push({LogLevel::error, turn, "short"});
    CHECK(take_lines(*queue).back().ends_with(" records here\n"));
}
