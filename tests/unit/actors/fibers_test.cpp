#include <doctest/doctest.h>

#include "actors/runtime/fiber.hpp"
#include "transport/messaging/digest.hpp"

namespace tutti::detail {
namespace {

constexpr SetId shared_set = 7;

/// A coroutine function that is defined on the caller's line, and has the shared set as its argument.
TaskOrigin function_here(std::source_location where = std::source_location::current()) {
    return {where, {shared_set}, 1};
}

Digest digest_of_call(Fiber& caller) {
    const CallerLabel label = caller.group().label(&caller, shared_set, true).value();
    return CallerMark().with_label(label.candidates, label.caller).word();
}

TEST_CASE("ranks that spawn different tasks in each step are never taken to have the same") {
    const std::array ranks{FiberGroup::of_spawned_tasks(), FiberGroup::of_spawned_tasks()};
    std::array functions{function_here(), function_here()};
    SUBCASE("their coroutines differ") { functions[1] = function_here(); }
    SUBCASE("one has spawned more before") { ranks[0]->add(functions[0]); }

    std::uint64_t false_mismatches = 0;
    for (std::uint64_t step = 0; step < 3 * CallerMark::candidate_digests; ++step) {
        if (digest_of_call(*ranks[0]->add(functions[0])) != digest_of_call(*ranks[1]->add(functions[1])))
            ++false_mismatches;
    }
    CHECK(false_mismatches == 0);
}

TEST_CASE("ranks that have spawned the same tasks must call from the same one") {
    const std::array ranks{FiberGroup::of_spawned_tasks(), FiberGroup::of_spawned_tasks()};
    const TaskOrigin loss = function_here();
    const TaskOrigin accuracy = function_here();
    const std::array mine{ranks[0]->add(loss), ranks[0]->add(accuracy)};
    const std::array theirs{ranks[1]->add(loss), ranks[1]->add(accuracy)};
    CHECK((digest_of_call(*mine[0]) == digest_of_call(*theirs[0])));
    CHECK((digest_of_call(*mine[0]) != digest_of_call(*theirs[1])));
}

}  // namespace
}  // namespace tutti::detail
