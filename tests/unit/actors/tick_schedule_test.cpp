#include "actors/sets/tick_schedule.hpp"

#include <doctest/doctest.h>

#include <algorithm>
#include <vector>

using namespace tutti::detail;

namespace {

struct TickedSet {
    bool needs_ticks() const noexcept { return is_waiting; }

    TickSchedule<TickedSet>::Entry entry{*this};
    bool is_waiting = true;
    RunTime deadline = RunTime::max();
    int looks = 0;
};

/// Many sets that wait, each of which one tick has looked at.
struct WaitingSets {
    WaitingSets() {
        for (TickedSet& set : sets) schedule.make_due(set.entry);
        REQUIRE(tick() == sets.size());
    }

    /// Returns how many sets it has looked at.
    std::size_t tick() {
        std::size_t looks = 0;
        schedule.begin_tick(++now);
        for (; TickedSet* const set = schedule.take_due(); ++looks) {
            ++set->looks;
            if (set->is_waiting) schedule.keep_watching(set->entry, set->deadline);
        }
        return looks;
    }

    TickSchedule<TickedSet> schedule;
    std::vector<TickedSet> sets = std::vector<TickedSet>(3200);
    RunTime now{};
};

}  // namespace

TEST_CASE_FIXTURE(WaitingSets, "waiting sets take turns, a few in each tick") {
    for (int turn = 0; turn < 100; ++turn) REQUIRE(tick() == 32);
    CHECK(std::ranges::all_of(sets, [](const TickedSet& set) { return set.looks == 2; }));
}

TEST_CASE_FIXTURE(WaitingSets, "a set does not wait for its turn after an event, or at its deadline") {
    TickedSet& last = sets.back();
    last.deadline = now + RunTime(5);
    schedule.make_due(last.entry);
    schedule.make_due(last.entry);
    while (now + RunTime(1) < last.deadline) tick();
    CHECK(last.looks == 2);
    tick();
    CHECK(last.looks == 3);
}

TEST_CASE_FIXTURE(WaitingSets, "sets that have become idle are looked at once more") {
    for (TickedSet& set : sets) set.is_waiting = false;
    CHECK(tick() == sets.size());
    CHECK(tick() == 0);
}
