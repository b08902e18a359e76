// A report states facts, which no delay can make false: the rank called these operations in this order, and will call
// after them whatever it has not begun. The ranks have an order in common unless those facts make a cycle.
#include "control/coordinator/call_order_checker.hpp"

#include <algorithm>
#include <set>

#include "base/text.hpp"

namespace tutti::detail {

namespace {

constexpr std::chrono::seconds report_lifetime{3};  // a rank that still waits has sent another by then

using CallId = std::pair<SetId, std::uint64_t>;

/// An operation in which some member has device buffers.
struct DeviceCall {
    const SetOrder* set;
    const OrderedCall* call;
    std::map<CallId, int> later{};  ///< With a rank that calls it later.
    bool is_cleared = false;        ///< It is in no cycle.
};

using DeviceCalls = std::map<CallId, DeviceCall>;

void add_facts(DeviceCalls& calls, int rank, const CallOrder& order) {
    std::map<std::uint64_t, CallId> made;
    for (const SetOrder& set : order.sets) {
        for (const OrderedCall& call : set.calls) {
            if (calls.contains({set.set, call.sequence})) made.try_emplace(call.place, set.set, call.sequence);
        }
    }
    DeviceCall* last = nullptr;
    for (const auto& [place, id] : made) {
        if (last != nullptr) last->later.try_emplace(id, rank);
        last = &calls.at(id);
    }
    if (last == nullptr) return;
    for (const SetOrder& set : order.sets) {
        for (auto at = calls.lower_bound({set.set, set.begun}); at != calls.end() && at->first.first == set.set; ++at)
            last->later.try_emplace(at->first, rank);
    }
}

/// Empty if there is none.
std::vector<CallId> find_cycle(DeviceCalls& calls) {
    for (const auto& [start, unused] : calls) {
        for (std::vector<CallId> path{start}; !path.empty();) {
            DeviceCall& call = calls.at(path.back());
            const auto next =
                std::ranges::find_if(call.later, [&](const auto& fact) { return !calls.at(fact.first).is_cleared; });
            if (next == call.later.end()) {
                call.is_cleared = true;
                path.pop_back();
            } else if (const auto seen = std::ranges::find(path, next->first); seen != path.end()) {
                return {seen, path.end()};
            } else {
                path.push_back(next->first);
            }
        }
    }
    return {};
}

Fault describe_cycle(const DeviceCalls& calls, const std::vector<CallId>& cycle) {
    std::vector<std::string> facts;
    std::set<int> ranks;
    for (std::size_t from = 0, to = 1; from < cycle.size(); ++to) {
        const auto caller = [&](std::size_t at) {
            return calls.at(cycle[at]).later.at(cycle[(at + 1) % cycle.size()]);
        };
        if (to < cycle.size() && caller(to) == caller(from)) continue;
        facts.push_back(fmt::format("rank {} calls {} before {}", caller(from), calls.at(cycle[from]).call->title,
                                    calls.at(cycle[to % cycle.size()]).call->title));
        ranks.insert(caller(from));
        from = to;
    }
    return {Errc::mismatch,
            fmt::format(
                "operations with device buffers need one order on all ranks, across all sets of one priority, but {}",
                fmt::join(facts, ", and ")),
            {ranks.begin(), ranks.end()}};
}

}  // namespace

void CallOrderChecker::note(int rank, CallOrder order, ControlTime now) {
    reports_.insert_or_assign(rank, StateReport{std::move(order), now});
    has_new_report_ = true;
}

void CallOrderChecker::tick(ControlTime now) {
    std::erase_if(reports_, [&](const auto& entry) { return now - entry.second.time > report_lifetime; });
    if (!std::exchange(has_new_report_, false)) return;
    check(false);
    check(true);
}

void CallOrderChecker::check(bool of_high_priority) {
    DeviceCalls calls;
    for (const auto& [rank, report] : reports_) {
        for (const SetOrder& set : report.order.sets) {
            for (const OrderedCall& call : set.calls) {
                if (call.has_high_priority == of_high_priority && !failures_.has_failed(set.set, call.sequence))
                    calls.try_emplace({set.set, call.sequence}, DeviceCall{&set, &call});
            }
        }
    }
    for (const auto& [rank, report] : reports_) add_facts(calls, rank, report.order);
    const std::vector<CallId> cycle = find_cycle(calls);
    if (cycle.empty()) return;
    const Fault fault = describe_cycle(calls, cycle);
    for (const CallId& id : cycle) failures_.announce({id.first, calls.at(id).set->members, id.second, fault});
}

}  // namespace tutti::detail
