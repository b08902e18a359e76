#include "control/coordinator/mismatch.hpp"

#include <algorithm>
#include <functional>
#include <set>
#include <string>
#include <vector>

#include "base/text.hpp"

namespace tutti::detail {

namespace {

/// The calls of one sequence number, by rank.
using Calls = std::map<int, const CallRecord*>;

/// One thing on which members must agree.
struct Aspect {
    std::string label;
    std::function<std::string(const CallRecord&)> value;
};

/// The members whose calls have the same value.
struct Group {
    std::string value{};
    std::vector<int> ranks{};
    std::set<std::string> places{};
};

std::optional<std::uint64_t> earliest_difference(const Records& records) {
    std::optional<std::uint64_t> earliest;
    std::map<std::uint64_t, std::uint64_t> digests;
    for (const auto& [rank, record] : records) {
        for (const CallRecord& call : record->calls) {
            if (digests.try_emplace(call.sequence, call.digest).first->second == call.digest) continue;
            earliest = std::min(call.sequence, earliest.value_or(call.sequence));
        }
    }
    return earliest;
}

/// Whether the members are known to have agreed up to the call before: each digest has a member that remembers it.
bool is_first_difference(const Records& records, const Calls& calls, std::uint64_t sequence) {
    if (sequence == 0) return true;
    std::map<std::uint64_t, bool> remembered;
    for (const auto& [rank, call] : calls) {
        remembered[call->digest] |= find_call(*records.at(rank), sequence - 1) != nullptr;
    }
    return std::ranges::all_of(remembered, [](const auto& entry) { return entry.second; });
}

std::string field_text(const CallRecord& call, const std::string& label) {
    const auto field = std::ranges::find(call.fields, label, [](const auto& entry) { return entry.first; });
    return field == call.fields.end() ? "not given" : field->second;
}

/// In the order in which they are compared.
std::vector<Aspect> aspects_of(const Calls& calls) {
    std::vector<Aspect> aspects{
        {"operation", &CallRecord::operation},
        {"name", [](const CallRecord& call) { return call.name.empty() ? "not given" : quote(call.name); }},
    };
    // A member that leaves with very many sets reports no fields.
    if (std::ranges::any_of(calls, [](const auto& entry) { return entry.second->fields.empty(); })) return aspects;
    std::set<std::string> seen;
    for (const auto& [rank, call] : calls) {
        for (const auto& field : call->fields) {
            if (!seen.insert(field.first).second) continue;
            aspects.push_back({field.first, [&field](const CallRecord& any) { return field_text(any, field.first); }});
        }
    }
    return aspects;
}

/// The largest first, and among equals the one with the lowest rank.
std::vector<Group> groups_of(const Calls& calls, const std::function<std::string(const CallRecord&)>& value_of) {
    std::vector<Group> groups;
    std::map<std::string, std::size_t> indices;
    for (const auto& [rank, call] : calls) {
        const auto [entry, is_new] = indices.try_emplace(value_of(*call), groups.size());
        if (is_new) groups.push_back({.value = entry->first});
        Group& group = groups[entry->second];
        group.ranks.push_back(rank);
        if (!call->place.empty()) group.places.insert(call->place);
    }
    std::ranges::sort(groups, {},
                      [](const Group& group) { return std::pair(-std::ssize(group.ranks), group.ranks[0]); });
    return groups;
}

std::vector<int> ranks_of(std::span<const Group> groups) {
    std::vector<int> ranks;
    for (const Group& group : groups) ranks.insert(ranks.end(), group.ranks.begin(), group.ranks.end());
    std::ranges::sort(ranks);
    return ranks;
}

/// "300 on ranks 0-2 (train.cpp:88)"
std::string group_text(const Group& group) {
    const std::string text = fmt::format("{} on {}", group.value, ranks_text(group.ranks));
    return group.places.empty() ? text : fmt::format("{} ({})", text, fmt::join(group.places, ", "));
}

/// "A but B", or "A, B and C".
std::string groups_text(std::span<const Group> groups) {
    constexpr std::size_t most_parts = 5;
    const std::size_t shown = groups.size() <= most_parts ? groups.size() : most_parts - 1;
    std::vector<std::string> parts;
    for (const Group& group : groups.first(shown)) parts.push_back(group_text(group));
    if (shown < groups.size()) parts.push_back("yet others on " + ranks_text(ranks_of(groups.subspan(shown))));
    return fmt::format("{} {} {}", fmt::join(parts.begin(), parts.end() - 1, ", "), parts.size() == 2 ? "but" : "and",
                       parts.back());
}

/// `allreduce #41 "bias" on {0-3}`, less what the members disagree on.
std::string subject_text(const Calls& calls, std::span<const int> members) {
    const CallRecord& first = *calls.begin()->second;
    const auto agree_on = [&](std::string CallRecord::* part) {
        return std::ranges::all_of(calls, [&](const auto& entry) { return entry.second->*part == first.*part; });
    };
    const std::string operation = agree_on(&CallRecord::operation) ? first.operation : "collective";
    const std::string name =
        agree_on(&CallRecord::name) && !first.name.empty() ? fmt::format(" {}", quote(first.name)) : "";
    return fmt::format("{} #{}{} on {{{}}}", operation, first.sequence, name, runs_text(members));
}

Fault describe_difference(const Calls& calls) {
    for (const Aspect& aspect : aspects_of(calls)) {
        const std::vector<Group> groups = groups_of(calls, aspect.value);
        if (groups.size() == 1) continue;
        return {Errc::mismatch, fmt::format("{} is {}", aspect.label, groups_text(groups)),
                ranks_of(std::span(groups).subspan(1))};
    }
    const std::vector<Group> groups =
        groups_of(calls, [](const CallRecord& call) { return fmt::to_string(call.digest); });
    const std::vector<int> minority = ranks_of(std::span(groups).subspan(1));
    return {Errc::mismatch,
            fmt::format("the calls of {} differ from those of {}", ranks_text(minority), ranks_text(groups[0].ranks)),
            minority};
}

}  // namespace

const CallRecord* find_call(const SetRecord& record, std::uint64_t sequence) {
    const auto call = std::ranges::find(record.calls, sequence, &CallRecord::sequence);
    return call == record.calls.end() ? nullptr : &*call;
}

std::optional<SetFailed> find_mismatch(SetId set, std::span<const int> members, const Records& records) {
    const auto sequence = earliest_difference(records);
    if (!sequence) return std::nullopt;

    Calls calls;
    std::vector<int> behind;
    for (const auto& [rank, record] : records) {
        if (const CallRecord* call = find_call(*record, *sequence)) calls[rank] = call;
        if (record->begun <= *sequence) behind.push_back(rank);
    }

    Fault fault = describe_difference(calls);
    fault.message = fmt::format("{}: {}", subject_text(calls, members), fault.message);
    if (!behind.empty()) {
        fault.message += fmt::format("; {} {} not called it", ranks_text(behind), behind.size() == 1 ? "has" : "have");
    }
    if (!is_first_difference(records, calls, *sequence)) {
        fault.message +=
            fmt::format("; the members disagree at or before #{}, and earlier calls are not known", *sequence);
    }
    return SetFailed{set, {members.begin(), members.end()}, *sequence, std::move(fault)};
}

}  // namespace tutti::detail
