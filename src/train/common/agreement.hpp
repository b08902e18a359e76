#pragma once

#include <tutti/process_set.hpp>
#include <tutti/task.hpp>

#include <cstdint>
#include <functional>
#include <map>
#include <span>
#include <string>
#include <utility>
#include <vector>

namespace tutti::train::detail {

/// Values in words, such as {"the option seed", "4"}. Members that list the same name must give it the same value.
using NamedValues = std::vector<std::pair<std::string, std::string>>;

/// Lists of values. Members that have the same key must have the same list under it.
using KeyedValues = std::map<std::uint64_t, NamedValues>;

struct MemberReport {
    std::string problem{};  ///< What this member has found wrong, in words that follow "rank 3 ", or nothing.
    Errc code = Errc::invalid_argument;  ///< Of the problem.
    NamedValues values{};
};

void tutti_serialize(auto& archive, MemberReport& report) { archive(report.problem, report.code, report.values); }

/// Makes the members of a set either all go on, or all throw the same error. Every member sees every report, so the set
/// does not fail. The tasks are collectives, whose arguments must outlive them. A set of one does not communicate.
struct Agreement {
    /// Throws the first member's problem if any member has one, and otherwise `Errc::mismatch` if values differ.
    Task<> require(const MemberReport& own) const { co_await gather(own, false); }

    /// The same, and also returns each member's `payload`.
    template <class T>
    Task<std::vector<T>> gather(const MemberReport& own, T payload) const {
        std::vector<std::pair<MemberReport, T>> all;
        all.emplace_back(own, std::move(payload));
        if (set.size() > 1 || !set.included()) all = co_await set.allgather_value(all.front(), {.name = label});
        std::vector<MemberReport> reports;
        std::vector<T> payloads;
        for (auto& [report, theirs] : all) {
            reports.push_back(std::move(report));
            payloads.push_back(std::move(theirs));
        }
        check(reports);
        co_return payloads;
    }

    /// For long lists of values. Only a hash of each list travels, unless two members' lists with the same key differ.
    /// In that case `on_difference` is called before the lists are exchanged.
    Task<> require_equal(const KeyedValues& lists, std::function<void()> on_difference = {}) const;

    /// Does what `require` does, for reports that this member has already. They are in the order of the ranks.
    void check(std::span<const MemberReport> reports) const;

    /// For a reason that every member finds by itself. `ranks` are the ranks in `set` to blame.
    [[noreturn]] void fail(Errc code, std::string_view reason, std::vector<int> ranks) const;

    int world_rank(int rank) const { return set.members()[rank]; }

    ProcessSet set;
    std::string_view label;     ///< The name of the collectives, which is the same on all members.
    std::string title{label};   ///< Begins each error's text.
    std::string_view advice{};  ///< Ends the text about values that differ.
};

}  // namespace tutti::train::detail
