// Each member of a host owns a part of the data. A *stripe* is data that has one owner on every host, and those owners
// form the group that takes it across the network. A member of a smaller host is in several such groups.
//
//   a host of three:  | 0   0 | 1   1 | 2   2 |
//   a host of two:    | 0   0   0 | 1   1   1 |
//   stripes:          |       |   |   |       |
#include <bit>
#include <numeric>

#include "collectives/algorithms/hierarchy.hpp"
#include "collectives/algorithms/pieces.hpp"

namespace tutti::detail {
namespace {

/// The chunks of a segment, such that every host can share them out evenly and each stripe has `in_a_stripe`. Where
/// that would make them tiny, the shares are a little uneven instead.
int striped_chunk_count(const Hosts& hosts, int in_a_stripe) {
    const int most = 4 * hosts.largest();
    int shares = 1;
    for (int host = 0; host < hosts.count() && shares <= most; ++host) shares = std::lcm(shares, hosts.size_of(host));
    return std::min(shares, most) * in_a_stripe;
}

/// Calls `add(owners, chunks)` for this member's stripes, which run side by side.
template <class Add>
void for_each_stripe(ScheduleBuilder& builder, const Hosts& hosts, Add add) {
    const auto parts_on = [&](int host) { return Partition(builder.all_chunks(), hosts.size_of(host)); };
    std::vector<Chunks> stripes;
    for (Chunks rest = parts_on(hosts.me().host)[hosts.me().index]; rest.count > 0;) {
        Chunks& stripe = stripes.emplace_back(rest);
        for (int host = 0; host < hosts.count(); ++host) {
            stripe = stripe.shared_with(parts_on(host)[parts_on(host).index_of(rest.first)]);
        }
        rest = {stripe.end(), rest.count - stripe.count};
    }
    builder.side_by_side(stripes, [&](Chunks stripe) {
        add(hosts.across([&](int host) { return parts_on(host).index_of(stripe.first); }), stripe);
    });
}

/// Where each rank has a block, stripe j is the block of each host's j-th member, if it has so many. Calls
/// `add(owners, blocks)` for this member's stripes.
template <class Add>
void for_each_block_stripe(ScheduleBuilder& builder, const Hosts& hosts, Add add) {
    std::vector<int> stripes;
    const int largest = hosts.largest();
    for (int stripe = hosts.me().index; stripe < largest; stripe += hosts.size_of(hosts.me().host)) {
        stripes.push_back(stripe);
    }
    builder.side_by_side(stripes, [&](int stripe) {
        std::vector<int> blocks;
        for (const std::vector<int>& ranks : hosts.all()) {
            blocks.push_back(stripe < std::ssize(ranks) ? ranks[stripe] : ScheduleBuilder::no_chunk);
        }
        const Group owners = hosts.across([&](int host) { return stripe % hosts.size_of(host); });
        builder.renumbered(blocks, [&](Chunks chunks) { add(owners, chunks); });
    });
}

/// The blocks in the stripes of each of this host's members, padded to parts of one length.
std::vector<int> blocks_by_owner(const Hosts& hosts) {
    const std::size_t owners = hosts.my_ranks().size();
    std::vector<std::vector<int>> parts(owners);
    for (const std::vector<int>& ranks : hosts.all()) {
        for (std::size_t stripe = 0; stripe < ranks.size(); ++stripe) parts[stripe % owners].push_back(ranks[stripe]);
    }
    std::vector<int> blocks;
    const std::size_t length = parts.front().size();
    for (std::vector<int>& part : parts) {
        std::ranges::sort(part);
        part.resize(length, ScheduleBuilder::no_chunk);
        blocks.insert(blocks.end(), part.begin(), part.end());
    }
    return blocks;
}

/// Leaves each member with the host's contributions to its part, in the place that it returns.
Place collect_parts(ScheduleBuilder& builder, const Hosts& hosts, Chunks chunks, Form form = Form::partial) {
    const Place partial = builder.new_scratch(form);
    (hosts.prefers_one_round() ? direct_reduce_scatter : ring_reduce_scatter)(builder, hosts.local(), chunks, input,
                                                                              partial);
    return partial;
}

void spread_parts(ScheduleBuilder& builder, const Hosts& hosts, Chunks chunks) {
    (hosts.prefers_one_round() ? direct_allgather : ring_allgather)(builder, hosts.local(), chunks, output, output);
}

template <class Allreduce>
Schedule allreduce_in_stripes(const Hosts& hosts, int chunks_in_a_stripe, Allreduce allreduce,
                              Form crossing = Form::partial) {
    ScheduleBuilder builder(striped_chunk_count(hosts, chunks_in_a_stripe));
    const Place partial = collect_parts(builder, hosts, builder.all_chunks(), crossing);
    for_each_stripe(builder, hosts,
                    [&](const Group& owners, Chunks stripe) { allreduce(builder, owners, stripe, partial, output); });
    spread_parts(builder, hosts, builder.all_chunks());
    return std::move(builder).finish();
}

template <class Reduce>
Schedule reduce_in_stripes(const Hosts& hosts, int chunks_in_a_stripe, Reduce reduce) {
    const int host = hosts.root().host;
    const int index = hosts.root().index;
    const bool has_root = hosts.me().host == host;
    ScheduleBuilder builder(striped_chunk_count(hosts, chunks_in_a_stripe));
    const Place partial = collect_parts(builder, hosts, builder.all_chunks());
    const Place result = has_root && hosts.me().index == index ? output : builder.new_scratch(Form::element);
    for_each_stripe(builder, hosts, [&](const Group& owners, Chunks stripe) {
        reduce(builder, owners.starting_at(host), stripe, partial, result);
    });
    if (has_root) star_gather(builder, hosts.local(), index, builder.all_chunks(), result, output);
    return std::move(builder).finish();
}

/// The root writes nothing, so its host gets the data whole.
template <class Broadcast>
Schedule broadcast_in_stripes(const Hosts& hosts, int chunks_in_a_stripe, Broadcast broadcast) {
    const int host = hosts.root().host;
    const int index = hosts.root().index;
    const bool has_root = hosts.me().host == host;
    ScheduleBuilder builder(striped_chunk_count(hosts, chunks_in_a_stripe));
    if (has_root) {
        scatter_allgather_broadcast(builder, hosts.local().starting_at(index), builder.all_chunks(), output);
    }
    for_each_stripe(builder, hosts, [&](const Group& owners, Chunks stripe) {
        broadcast(builder, owners.starting_at(host), stripe, output);
    });
    if (!has_root) spread_parts(builder, hosts, builder.all_chunks());
    return std::move(builder).finish();
}

/// With so few hosts, passing data on would spare each hardly a message.
bool are_few(const Hosts& hosts) noexcept { return hosts.count() <= 4; }

}  // namespace

Schedule striped_broadcast(const Role& role) {
    const Hosts hosts(role);
    return broadcast_in_stripes(hosts, std::max(hosts.count() - 1, 1), scatter_allgather_broadcast);
}

Schedule striped_binary_broadcast(const Role& role) { return broadcast_in_stripes(Hosts(role), 1, binary_broadcast); }

// Two hosts move the same bytes in one exchange as in a ring's two.
Schedule striped_allreduce(const Role& role) {
    const Hosts hosts(role);
    if (hosts.count() == 2) return allreduce_in_stripes(hosts, 1, recursive_doubling_allreduce);
    return allreduce_in_stripes(hosts, hosts.count(), ring_allreduce);
}

Schedule striped_halving_allreduce(const Role& role) {
    const Hosts hosts(role);
    return allreduce_in_stripes(hosts, static_cast<int>(std::bit_floor<unsigned>(hosts.count())),
                                halving_doubling_allreduce);
}

Schedule striped_rounding_allreduce(const Role& role) {
    const Hosts hosts(role);
    if (hosts.count() == 2) return allreduce_in_stripes(hosts, 1, recursive_doubling_allreduce, Form::element);
    return allreduce_in_stripes(hosts, hosts.count(), direct_allreduce, Form::element);
}

Schedule striped_reduce(const Role& role) {
    const Hosts hosts(role);
    if (are_few(hosts)) return reduce_in_stripes(hosts, 1, chain_reduce);
    return reduce_in_stripes(hosts, hosts.count(), scatter_gather_reduce);
}

Schedule striped_binary_reduce(const Role& role) { return reduce_in_stripes(Hosts(role), 1, binary_reduce); }

Schedule striped_reduce_scatter(const Role& role) {
    const Hosts hosts(role);
    ScheduleBuilder builder(role.topology.size);
    Place partial;
    builder.renumbered(blocks_by_owner(hosts), [&](Chunks blocks) { partial = collect_parts(builder, hosts, blocks); });
    for_each_block_stripe(builder, hosts, [&](const Group& owners, Chunks blocks) {
        (are_few(hosts) ? direct_reduce_scatter : ring_reduce_scatter)(builder, owners, blocks, partial, output);
    });
    return std::move(builder).finish();
}

Schedule striped_allgather(const Role& role) {
    const Hosts hosts(role);
    ScheduleBuilder builder(role.topology.size);
    for_each_block_stripe(builder, hosts, [&](const Group& owners, Chunks blocks) {
        (are_few(hosts) ? direct_allgather : ring_allgather)(builder, owners, blocks, input, output);
    });
    builder.renumbered(blocks_by_owner(hosts), [&](Chunks blocks) { spread_parts(builder, hosts, blocks); });
    return std::move(builder).finish();
}

}  // namespace tutti::detail
