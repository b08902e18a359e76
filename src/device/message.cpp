// A message takes no place in any order of calls, but its kernel needs one in the order of launches. So its two ends
// wait until both have called, and then take their turns, the lower world rank first. Two-phase locking in a fixed
// order gives all messages one sequence, without deadlock. An end that has a collective on its GPU cannot tell how
// that is placed at the other end, and then the message goes through the host.
#include "device/message.hpp"

#include <algorithm>

#include "collectives/operations/plain_arguments.hpp"
#include "device/forming.hpp"

namespace tutti::detail::gpu {

namespace {

constexpr int sender = 0;
constexpr int receiver = 1;
constexpr std::size_t piece_bytes = 1 << 20;

Pass telling(void* data, std::size_t bytes, int teller) noexcept {
    return whole_pass(Collective::broadcast, {nullptr, data}, bytes, teller);
}

/// A message the other way with the same tag has the same envelope but for this.
unsigned strand_of(const Membership& pair) noexcept { return pair.members[sender] < pair.members[receiver] ? 1 : 2; }

/// Sets `agreed` if both ends have their turns.
Routine negotiate(Errand& errand, const MessageEnd& end, bool& agreed) {
    const Membership& pair = errand.membership();
    Station& station = errand.station();
    const bool is_in_reach = pair.topology.one_host || station.terms().nccl_across_hosts;
    const bool is_able = errand.has_device_buffers() && end.tag == 0 && end.bytes > 0 && is_in_reach &&
                         pair.members[sender] != pair.members[receiver];
    agreed = is_able;
    co_await errand.run(telling(&agreed, sizeof agreed, sender));
    if (!agreed) co_return;
    agreed = is_able;
    co_await errand.run_beside(pair, telling(&agreed, sizeof agreed, receiver), strand_of(pair));

    const int lower = pair.members[sender] < pair.members[receiver] ? sender : receiver;
    for (int step = 0; step < 2 && agreed; ++step) {
        const int speaker = lower ^ step;
        if (speaker == pair.rank) agreed = !station.turns().has_collectives();
        if (speaker == pair.rank && agreed) {
            errand.ticket.emplace(station.turns(), station.engine(), nullptr);
            co_await errand.ticket->await_turn();
        }
        co_await errand.run_beside(pair, telling(&agreed, sizeof agreed, speaker), strand_of(pair));
    }
    if (!agreed) errand.ticket.reset();
}

Routine carry_through_nccl(Errand& errand, const MessageEnd& end) {
    const Membership& pair = errand.membership();
    const int peer = pair.members[1 - pair.rank];
    Membership ascending = pair;
    std::ranges::sort(ascending.members);
    ascending.rank = 1 - ascending.rank_of(peer);

    Clique& clique = errand.cliques().of_pair(peer);
    co_await form(errand, clique, ascending, strand_of(pair));
    errand.follow_callers(clique);
    const Launch launch{pair.rank == sender ? Launch::Verb::send : Launch::Verb::receive, end.data, end.data, end.bytes,
                        1 - ascending.rank};
    co_await errand.launch_whole(clique, std::span(&launch, 1));
    errand.announce(clique);
    co_await errand.await_kernel(clique);

    const Pass all_is_well = whole_pass(Collective::barrier, {}, 0);  // as after a collective
    co_await errand.run_beside(pair, all_is_well, strand_of(pair));
}

Routine carry_through_host(Errand& errand, const MessageEnd& end) {
    const bool is_staged = errand.has_device_buffers();
    const bool sends = errand.membership().rank == sender;
    BlockPool::Block staging;
    if (is_staged) {
        co_await errand.await_buffers();
        staging = errand.station().engine().pool().take(std::min(end.bytes, piece_bytes));
    }
    for (std::size_t done = 0; done < end.bytes; done += piece_bytes) {
        const std::size_t bytes = std::min(piece_bytes, end.bytes - done);
        std::byte* const piece = is_staged ? staging.data() : end.data + done;
        if (is_staged && sends) co_await errand.download(piece, end.data + done, bytes);
        co_await errand.run(telling(piece, bytes, sender));
        if (is_staged && !sends) co_await errand.upload(end.data + done, piece, bytes);
    }
}

}  // namespace

Routine carry_message(Errand& errand, MessageEnd end) {
    co_await errand.reach_lane();
    bool uses_nccl = false;
    co_await negotiate(errand, end, uses_nccl);
    if (uses_nccl) {
        co_await carry_through_nccl(errand, end);
    } else {
        co_await carry_through_host(errand, end);
    }
}

}  // namespace tutti::detail::gpu
