// Schedules in two levels: pieces inside each host, one between the hosts, and pieces inside again. Data crosses the
// network once for a host, not once for a rank. Hosts may differ in size, and their ranks need not be adjacent. Here a
// "host" is one of `Topology::groups`.
#pragma once

#include <algorithm>
#include <numeric>
#include <span>
#include <vector>

#include "collectives/algorithms/algorithms.hpp"
#include "collectives/algorithms/group.hpp"

namespace tutti::detail {

// One member of each host communicates for it. That takes the fewest messages.
Schedule leaders_barrier(const Role& role);
Schedule leaders_broadcast(const Role& role);
Schedule leaders_allreduce(const Role& role);
Schedule leaders_reduce(const Role& role);
Schedule leaders_reduce_scatter(const Role& role);
Schedule leaders_allgather(const Role& role);

// Each member of a host is responsible for a share of the data, so all of them copy, reduce and drive the network.
Schedule striped_broadcast(const Role& role);
Schedule striped_binary_broadcast(const Role& role);
Schedule striped_allreduce(const Role& role);
Schedule striped_halving_allreduce(const Role& role);
Schedule striped_rounding_allreduce(const Role& role);  ///< Only elements cross the network.
Schedule striped_reduce(const Role& role);
Schedule striped_binary_reduce(const Role& role);
Schedule striped_reduce_scatter(const Role& role);
Schedule striped_allgather(const Role& role);

/// The longest runs of adjacent ranks that share a group, in rank order.
inline std::vector<std::vector<int>> runs_in(std::span<const std::vector<int>> groups) {
    std::vector<std::vector<int>> runs;
    for (const std::vector<int>& group : groups) {
        for (std::size_t index = 0; index < group.size(); ++index) {
            if (index == 0 || group[index] != group[index - 1] + 1) runs.emplace_back();
            runs.back().push_back(group[index]);
        }
    }
    std::ranges::sort(runs);
    return runs;
}

/// The hosts of a set, as one member sees them. A reduction in rank order can join only adjacent ranks, so for
/// that, each run of adjacent ranks on a host counts as a host.
class Hosts {
public:
    struct Position {
        int host = 0;
        int index = 0;  ///< Among the host's members.
    };

    explicit Hosts(const Role& role)
        : hosts_(role.topology.groups),
          oversubscribed_(role.topology.oversubscribed),
          in_rank_order_(role.in_rank_order) {
        if (hosts_.empty()) {
            std::vector<int>& ranks = own_hosts_.emplace_back(role.topology.size);
            std::iota(ranks.begin(), ranks.end(), 0);
            hosts_ = own_hosts_;
        } else if (in_rank_order_) {
            hosts_ = own_hosts_ = runs_in(hosts_);
        }
        me_ = position_of(role.rank);
        root_ = position_of(role.root);
    }
    Hosts(const Hosts&) = delete;

    /// Each host's ranks.
    std::span<const std::vector<int>> all() const noexcept { return hosts_; }
    int count() const noexcept { return static_cast<int>(hosts_.size()); }
    int largest() const noexcept {
        return static_cast<int>(std::ranges::max_element(hosts_, {}, &std::vector<int>::size)->size());
    }

    Position me() const noexcept { return me_; }
    Position root() const noexcept { return root_; }

    const std::vector<int>& my_ranks() const noexcept { return hosts_[me_.host]; }
    Group local() const { return {my_ranks(), me_.index, in_rank_order_}; }

    /// Whether this host's members do best to talk to one another directly, in one round.
    bool prefers_one_round() const noexcept { return oversubscribed_ || my_ranks().size() <= 8; }

    /// The member at `index_in(host)` of each host. This rank must be one of them.
    template <class IndexIn>
    Group across(IndexIn index_in) const {
        std::vector<int> ranks(hosts_.size());
        for (int host = 0; host < count(); ++host) ranks[host] = hosts_[host][index_in(host)];
        return {std::move(ranks), me_.host, in_rank_order_};
    }

    int size_of(int host) const noexcept { return static_cast<int>(hosts_[host].size()); }

private:
    Position position_of(int rank) const noexcept {
        const auto host =
            std::ranges::find_if(hosts_, [&](const auto& ranks) { return std::ranges::binary_search(ranks, rank); });
        return {static_cast<int>(host - hosts_.begin()),
                static_cast<int>(std::ranges::lower_bound(*host, rank) - host->begin())};
    }

    std::vector<std::vector<int>> own_hosts_;  // if they are not the topology's
    std::span<const std::vector<int>> hosts_;
    Position me_;
    Position root_;
    bool oversubscribed_;
    bool in_rank_order_;
};

}  // namespace tutti::detail
