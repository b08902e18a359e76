#pragma once

#include "actors/diagnostics/run_time.hpp"
#include "base/list.hpp"
#include "base/tree.hpp"

namespace tutti::detail {

/// Chooses the sets that a tick looks at, so that a tick costs no more when the rank has more sets.
///
/// A tick looks at the sets in which something has happened since the last tick, and at those whose deadlines are due.
/// The other sets that wait take turns, a few in each tick. That also limits how fast a rank sends inquiries to the
/// coordinator. An idle set costs nothing. Nothing here allocates.
template <class Set>
class TickSchedule {
public:
    /// A set's place in the schedule. It leaves the schedule when it is destroyed.
    struct Entry {
        explicit Entry(Set& owner) noexcept : set(owner) {}

        Set& set;
        bool is_due = false;  ///< In this tick or the next.
        RunTime deadline{};
        ListHook hook;
        TreeHook by_deadline;
    };

    /// The next tick is to look at the set.
    void make_due(Entry& entry) noexcept {
        if (!entry.is_due) [[unlikely]]
            add_due(entry);
    }

    /// For a set that a tick has looked at: it is to be looked at again in its turn, and at `deadline`.
    void keep_watching(Entry& entry, RunTime deadline) noexcept {
        if (entry.is_due) return;
        entry.deadline = deadline;
        watched_.push_back(entry);
        by_deadline_.insert(entry);
    }

    /// Then `take_due` gives this tick's sets, each once, and at last null.
    void begin_tick(RunTime now) noexcept {
        while (!by_deadline_.empty() && by_deadline_.begin()->deadline <= now) add_due(*by_deadline_.begin());
        // A set that needs no more ticks leaves the schedule in this one, so its turn does not count.
        for (int turns = 0; turns < turns_in_tick && !watched_.empty(); add_due(watched_.front())) {
            if (watched_.front().set.needs_ticks()) ++turns;
        }
        in_this_tick_.splice(in_this_tick_.end(), in_next_tick_);
    }

    Set* take_due() noexcept {
        if (in_this_tick_.empty()) return nullptr;
        Entry& entry = in_this_tick_.front();
        in_this_tick_.pop_front();
        entry.is_due = false;
        return &entry.set;
    }

private:
    static constexpr int turns_in_tick = 32;

    [[gnu::noinline]] void add_due(Entry& entry) noexcept {
        entry.is_due = true;
        entry.hook.unlink();
        entry.by_deadline.unlink();
        in_next_tick_.push_back(entry);
    }

    List<Entry> in_this_tick_;
    List<Entry> in_next_tick_;
    List<Entry> watched_;  // in the order of their turns
    Tree<Entry, &Entry::by_deadline, MemberKey<Entry, RunTime, &Entry::deadline>> by_deadline_;  // the same sets
};

}  // namespace tutti::detail
