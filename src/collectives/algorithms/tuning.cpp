#include "collectives/algorithms/tuning.hpp"

#include <algorithm>

namespace tutti::detail {

void SetShape::add(Hosts more) {
    const auto place = std::ranges::lower_bound(hosts, more.members, std::greater{}, &Hosts::members);
    if (place != hosts.end() && place->members == more.members) {
        place->count += more.count;
    } else {
        hosts.insert(place, more);
    }
}

std::string_view collective_name(Collective collective) noexcept {
    switch (collective) {
    case Collective::barrier: return "barrier";
    case Collective::broadcast: return "broadcast";
    case Collective::allreduce: return "allreduce";
    case Collective::reduce: return "reduce";
    case Collective::scan: return "scan";
    case Collective::exclusive_scan: return "exclusive_scan";
    case Collective::reduce_scatter: return "reduce_scatter";
    case Collective::allgather: return "allgather";
    case Collective::gather: return "gather";
    case Collective::scatter: return "scatter";
    case Collective::alltoall: break;
    }
    return "alltoall";
}

const TuningEntry* find_entry(const TuningTable& table, const SetShape& shape) noexcept {
    const auto found = std::ranges::find(table, shape, &TuningEntry::shape);
    return found != table.end() ? &*found : nullptr;
}

const Algorithm* select_tuned(const TuningEntry* entry, Collective collective, std::size_t bytes) noexcept {
    if (entry == nullptr) return nullptr;
    for (const TuningRule& rule : entry->rules) {
        if (rule.algorithm->collective == collective && rule.from <= bytes && bytes < rule.below) return rule.algorithm;
    }
    return nullptr;
}

}  // namespace tutti::detail
