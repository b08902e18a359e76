// A report states facts, which no delay can make false: the rank called these operations in this order, and will call
// after them whatever it has not begun. The ranks have an order in common unless those facts make a circle.
#include "control/coordinator/orders.hpp"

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
    bool is_cleared = false;        ///< It is in no circle.
};

using DeviceCalls = std::map<CallId, DeviceCall>;

void add_facts(DeviceCalls& calls, int rank, const Order& order) {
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
std::vector<CallId> find_circle(DeviceCalls& calls) {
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

Fault describe_circle(const DeviceCalls& calls, const std::vector<CallId>& circle) {
    std::vector<std::string> facts;
    std::set<int> ranks;
    for (std::size_t from = 0, to = 1; from < circle.size(); ++to) {
        const auto witness = [&](std::size_t at) {
            return calls.at(circle[at]).later.at(circle[(at + 1) % circle.size()]);
        };
        if (to < circle.size() && witness(to) == witness(from)) continue;
        facts.push_back(fmt::format("rank {} calls {} before {}", witness(from), calls.at(circle[from]).call->title,
                                    calls.at(circle[to % circle.size()]).call->title));
        ranks.insert(witness(from));
        from = to;
    }
    return {Errc::mismatch,
            fmt::format("operations with device buffers need one order on all ranks, across all sets, but {}",
                        fmt::join(facts, ", and ")),
            {ranks.begin(), ranks.end()}};
}

}  // namespace

void Orders::note(int rank, Order order, CoordinatorTime now) {
    reports_.insert_or_assign(rank, Report{std::move(order), now});
    has_news_ = true;
}

void Orders::tick(CoordinatorTime now) {
    std::erase_if(reports_, [&](const auto& entry) { return now - entry.second.time > report_lifetime; });
    if (!std::exchange(has_news_, false)) return;

    DeviceCalls calls;
    for (const auto& [rank, report] : reports_) {
        for (const SetOrder& set : report.order.sets) {
            for (const OrderedCall& call : set.calls) {
                if (call.uses_device && !failures_.has_failed(set.set, call.sequence))
                    calls.try_emplace({set.set, call.sequence}, DeviceCall{&set, &call});
            }
        }
    }
    for (const auto& [rank, report] : reports_) add_facts(calls, rank, report.order);
    const std::vector<CallId> circle = find_circle(calls);
    if (circle.empty()) return;
    const Fault fault = describe_circle(calls, circle);
    for (const CallId& id : circle) failures_.announce({id.first, calls.at(id).set->members, id.second, fault});
}

}  // namespace tutti::detail
