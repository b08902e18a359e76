#include "bootstrap/joining/locality.hpp"

#include <algorithm>
#include <map>

namespace tutti::detail {

namespace {

/// Lanes hide a network's round trips. Shared memory has none to hide, and keeps a core busy with one lane.
int default_lanes(const Topology& topology, const Settings& settings) noexcept {
    constexpr int least_across_hosts = 4;
    if (topology.one_host) return 1;
    const int rails = std::max(static_cast<int>(settings.interfaces.size()), 1);
    return (least_across_hosts + rails - 1) / rails * rails;
}

}  // namespace

Membership view_of_set(std::vector<int> members, int rank, std::span<const Locality> world, const Settings& settings,
                       const TuningTable* tuning) {
    Membership view;
    view.topology.size = static_cast<int>(members.size());
    std::map<int, std::pair<int, int>> hosts;  // their numbers in the set, and how many members each has so far
    for (int index = 0; index < view.topology.size; ++index) {
        const Locality& member = world[members[index]];
        if (members[index] == rank) view.rank = index;
        auto& [number, count] = hosts.try_emplace(member.host, static_cast<int>(hosts.size()), 0).first->second;
        view.hosts.push_back(number);
        view.local_ranks.push_back(count++);
        if (member.oversubscribed) view.topology.oversubscribed = true;
        if (member.threads > 1) view.topology.has_helpers = true;
        Caches& least = view.topology.caches;
        if (index == 0) least = member.caches;
        least = {std::min(least.own, member.caches.own), std::min(least.share, member.caches.share)};
        (member.gpu_rank >= 0 ? view.has_gpus : view.has_host_ranks) = true;
    }
    view.assign_members(std::move(members));
    view.topology.one_host = hosts.size() == 1;
    view.topology.has_remote_reads = hosts.size() > 1 && world[view.members.front()].has_remote_reads;
    view.topology.groups = view.groups(settings.group_size);
    view.lanes = settings.lanes.value_or(default_lanes(view.topology, settings));
    view.preferences = {
        .algorithm = settings.algorithm, .hierarchical = settings.hierarchical, .reproducible = settings.reproducible};
    if (tuning != nullptr && !tuning->empty()) view.preferences.tuned = find_entry(*tuning, shape_of(view, settings));
    return view;
}

SetShape shape_of(const Membership& view, const Settings& settings) {
    std::map<int, int> members;  // by host
    for (const int host : view.hosts) ++members[host];
    SetShape shape{.oversubscribed = view.topology.oversubscribed, .group_size = settings.group_size.value_or(0)};
    for (const auto& [host, count] : members) shape.add({.members = count});
    return shape;
}

}  // namespace tutti::detail
