// A host's leader is its first member, or the root where it has that.
#include <optional>

#include "collectives/algorithms/hierarchy.hpp"
#include "collectives/algorithms/pieces.hpp"

namespace tutti::detail {
namespace {

struct Levels {
    explicit Levels(const Role& role) : hosts(role), local(hosts.local().starting_at(leader_of(hosts.me().host))) {
        if (local.index() != 0) return;
        leaders = hosts.across([&](int host) { return leader_of(host); }).starting_at(hosts.root().host);
    }

    int leader_of(int host) const noexcept { return host == hosts.root().host ? hosts.root().index : 0; }

    /// Leaves the host's contributions on its leader, in the place that it returns.
    Place collect(ScheduleBuilder& builder) const {
        const Place partial = builder.new_scratch(Form::partial);
        (hosts.prefers_one_round() ? star_reduce : binomial_reduce)(builder, local, builder.all_chunks(), input,
                                                                    partial);
        return partial;
    }

    void spread(ScheduleBuilder& builder) const {
        (hosts.prefers_one_round() ? star_broadcast : binomial_broadcast)(builder, local, builder.all_chunks(), output);
    }

    /// The blocks of this host's members.
    std::span<const int> local_blocks() const noexcept { return hosts.my_ranks(); }

    /// The blocks of each host's members, padded to parts of one length.
    std::vector<int> blocks_by_host() const {
        std::vector<int> blocks;
        const auto length = static_cast<std::size_t>(hosts.largest());
        for (const std::vector<int>& ranks : hosts.all()) {
            blocks.insert(blocks.end(), ranks.begin(), ranks.end());
            blocks.insert(blocks.end(), length - ranks.size(), ScheduleBuilder::no_chunk);
        }
        return blocks;
    }

    Hosts hosts;
    Group local;                   ///< Its leader first.
    std::optional<Group> leaders;  ///< The root first. Empty on the others.
};

/// For a collective that has no root.
Role unrooted(const Role& role) noexcept { return {role.topology, role.rank, 0, role.in_rank_order}; }

}  // namespace

Schedule leaders_barrier(const Role& role) {
    const Levels levels(role);
    ScheduleBuilder builder(token.end());
    star_arrive(builder, levels.local);
    if (levels.leaders) dissemination_barrier(builder, *levels.leaders);
    star_release(builder, levels.local);
    return std::move(builder).finish();
}

Schedule leaders_broadcast(const Role& role) {
    const Levels levels(role);
    ScheduleBuilder builder(1);
    if (levels.leaders) binomial_broadcast(builder, *levels.leaders, builder.all_chunks(), output);
    levels.spread(builder);
    return std::move(builder).finish();
}

Schedule leaders_allreduce(const Role& role) {
    const Levels levels(role);
    ScheduleBuilder builder(1);
    const Place partial = levels.collect(builder);
    if (levels.leaders) recursive_doubling_allreduce(builder, *levels.leaders, builder.all_chunks(), partial, output);
    levels.spread(builder);
    return std::move(builder).finish();
}

Schedule leaders_reduce(const Role& role) {
    const Levels levels(role);
    ScheduleBuilder builder(1);
    const Place partial = levels.collect(builder);
    if (levels.leaders) binomial_reduce(builder, *levels.leaders, builder.all_chunks(), partial, output);
    return std::move(builder).finish();
}

Schedule leaders_reduce_scatter(const Role& role) {
    const Levels levels(unrooted(role));
    ScheduleBuilder builder(role.topology.size);
    const Place partial = levels.collect(builder);
    const Place result = builder.new_scratch(Form::element);
    if (levels.leaders) {
        builder.renumbered(levels.blocks_by_host(), [&](Chunks blocks) {
            halving_reduce_scatter(builder, *levels.leaders, blocks, partial, result);
        });
    }
    builder.renumbered(levels.local_blocks(),
                       [&](Chunks blocks) { star_scatter(builder, levels.local, 0, blocks, result, output); });
    return std::move(builder).finish();
}

Schedule leaders_allgather(const Role& role) {
    const Levels levels(unrooted(role));
    ScheduleBuilder builder(role.topology.size);
    builder.renumbered(levels.local_blocks(),
                       [&](Chunks blocks) { star_gather(builder, levels.local, 0, blocks, input, output); });
    if (levels.leaders) {
        builder.renumbered(levels.blocks_by_host(),
                           [&](Chunks blocks) { bruck_allgather(builder, *levels.leaders, blocks, output, output); });
    }
    levels.spread(builder);
    return std::move(builder).finish();
}

}  // namespace tutti::detail
