// How a set's actor looks into long waits: deadlines, warnings, and questions to the coordinator.
#include <algorithm>

#include "actors/sets/set_actor.hpp"
#include "base/log.hpp"
#include "base/text.hpp"

namespace tutti::detail {

namespace {

// How long the coordinator gets to find the details of a mismatch.
constexpr RunTime verdict_limit{3000};

// A collective may still finish on what a departed member has sent. It does so at once, or not at all.
constexpr RunTime doomed_limit{50};

// The collectives that an aborting member had finished may finish on the others too, but nobody waits long for them.
constexpr RunTime aborted_limit{1000};

// A message may still finish on frames that wait in the transport. No one tick is this long, so the engine gets a turn.
constexpr RunTime forsaken_limit{1100};

constexpr std::size_t calls_ordered_in_lane = 4;

}  // namespace

void SetActor::on_tick() {
    if (dispatch_) drain();
    if (is_idle()) return;
    if (context_.now >= next_deadline_) {
        next_deadline_ = RunTime::max();
        for_each_lane([&](Lane& lane) { watch_deadlines(lane); });
    }
    // The oldest collective speaks for those that wait beside it.
    for (const auto& lane : lanes_) {
        if (lane->is_idle() || !(is_oldest(lane->first()) || stall_of(*lane).mismatching_peer)) continue;
        watch_members(*lane);
        watch_stall(*lane);
    }
    for (auto& [key, channel] : channels_) {
        watch_peer(channel);
        inquire(channel.lane);
        watch_stall(channel.lane);
    }
}

/// Notices the losses that no transfer would.
void SetActor::watch_peer(Channel& channel) {
    if (channel.lane.is_idle()) return;
    const Operation& operation = channel.lane.first();
    const int peer = channel.pair.members[1 - channel.pair.rank];
    if (operation.device_operation) {  // it may be waiting for its GPU
        const auto gone = context_.departures.find(peer);
        if (gone != context_.departures.end() && !gone->second.left) fail_for_lack_of(operation, peer);
    } else if (context_.statuses.has_dropped(peer, id_)) {
        std::optional<RunTime>& since = stall_of(channel.lane).forsaken_since;
        since = since.value_or(context_.now);
        if (context_.now - *since <= forsaken_limit) return;
        fail({Errc::peer_lost,
              fmt::format("{} needs rank {}, which has dropped its last handle of that set", title(operation), peer),
              {peer}});
    }
}

void SetActor::watch_deadlines(Lane& lane) {
    const RunTime now = context_.now;
    const Operation* late = lane.operations().find([&](Operation& operation) {
        operation.since = std::min(operation.since, now);
        next_deadline_ = std::min(next_deadline_, operation.since + operation.timeout);
        return now > operation.since + operation.timeout;
    });
    if (late == nullptr) return;
    std::string message =
        fmt::format("{} timed out on rank {} after {}", title(*late), world_rank(), duration_text(late->timeout));
    if (const std::string awaited = awaited_text(lane); !awaited.empty()) message += ", waiting for " + awaited;
    fail({Errc::timeout, message, awaited_ranks(lane)});
    next_deadline_ = {};
}

/// Finds out why the lane's first collective waits.
void SetActor::watch_members(Lane& lane) {
    const RunTime now = context_.now;
    const Operation& operation = lane.first();
    Lane::Stall& stall = stall_of(lane);
    if (stall.mismatching_peer && now - stall.mismatch_since > verdict_limit) {
        return fail_at(operation, {Errc::mismatch,
                                   fmt::format("{}: ranks {} and {} disagree on this call or an earlier one",
                                               title(operation), world_rank(), *stall.mismatching_peer),
                                   {*stall.mismatching_peer}});
    }
    if (!stall.mismatching_peer && operation.sequence >= first_doomed_.sequence && now - stall.since >= doomed_limit) {
        return fail_for_lack_of(operation, first_doomed_.rank);
    }
    // A member that never opened the set knows too little of it to fail it.
    const auto forgoer =
        std::ranges::find_if(stall.absent, [&](int rank) { return context_.statuses.has_dropped(rank, id_); });
    if (forgoer != stall.absent.end()) {
        const std::string message = fmt::format(
            "{} needs rank {}, which has dropped its last handle of that set, or the "
            "future that would have given it",
            title(operation), *forgoer);
        return fail_at(operation, {Errc::peer_lost, message, {*forgoer}});
    }
    if (abort_ && now - stall.since >= aborted_limit) return fail_at(operation, Fault(*abort_));
    inquire(lane);
}

/// The members may disagree so badly that none of their messages meet, which only the coordinator can find out.
void SetActor::inquire(Lane& lane) {
    if (lane.is_idle() || context_.now < stall_of(lane).next_inquiry) return;
    const Operation& operation = lane.first();
    Lane::Stall& stall = stall_of(lane);
    const RunTime period = context_.inquiry_period_for(operation.timeout);
    stall.next_inquiry = context_.now + (stall.mismatching_peer ? first_inquiry : period);
    context_.statuses.want(awaited_ranks(lane), context_.now, period);
    if (operation.sequence == never) return;
    context_.driver.tell_coordinator(Waiting{id_, membership_->members, operation.sequence});
    if (operation.device_operation) context_.is_order_due = true;
}

void SetActor::watch_stall(Lane& lane) {
    const RunTime now = context_.now;
    if (lane.is_idle() || now < stall_of(lane).next_warning) return;
    Lane::Stall& stall = stall_of(lane);
    stall.next_warning = now + context_.settings.stall_warning;
    if (const std::string awaited = awaited_text(lane); !awaited.empty()) {
        log_warning(
            fmt::format("{} has waited {} for {}", title(lane.first()), duration_text(now - stall.since), awaited));
    }
}

Lane::Stall& SetActor::stall_of(Lane& lane) const {
    if (lane.stall) return *lane.stall;
    const RunTime now = context_.now;
    return lane.stall.emplace(
        Lane::Stall{.since = now,
                    .next_inquiry = now + std::min(first_inquiry, context_.inquiry_period_for(lane.first().timeout)),
                    .next_warning = now + context_.settings.stall_warning});
}

void SetActor::on_absent(const Absent& absent) {
    for (const auto& lane : lanes_) {
        if (lane->is_idle() || lane->first().sequence != absent.sequence) continue;
        stall_of(*lane).absent = absent.ranks;
        context_.statuses.want(absent.ranks, context_.now, inquiry_period);
    }
}

/// Those that the coordinator has found absent, or else those that this rank's own transfers wait for.
std::vector<int> SetActor::awaited_ranks(Lane& lane) const {
    return stall_of(lane).absent.empty() ? lane.awaited_peers() : stall_of(lane).absent;
}

std::string SetActor::awaited_text(Lane& lane) const {
    if (const std::vector<int> ranks = awaited_ranks(lane); !ranks.empty())
        return context_.statuses.describe(ranks, context_.now) + other_tag_text(lane);
    return lane.first().device_operation ? "work on a GPU, its own or a member's" : "";
}

std::string SetActor::other_tag_text(Lane& lane) const {
    const Membership& pair = lane.membership();
    if (lane.first().sequence != never || pair.rank == 0) return {};
    const std::optional<int> tag = context_.engine.rails().unreceived_tag(id_, pair.members[0]);
    return tag ? fmt::format("; its message with tag {} has come, and no receive takes that", *tag) : "";
}

SetOrder SetActor::order() const {
    SetOrder order{.set = id_, .begun = history_.end()};
    for (const auto& lane : lanes_) {
        const std::size_t limit = order.calls.size() + calls_ordered_in_lane;
        lane->operations().find([&](const Operation& operation) {
            if (operation.device_operation && operation.device_operation->ticket) {
                const gpu::Ticket& ticket = *operation.device_operation->ticket;
                order.calls.push_back({ticket.number(), operation.sequence, ticket.is_claimed(), title(operation)});
            }
            return order.calls.size() == limit;
        });
    }
    if (!order.calls.empty()) order.members = membership_->members;
    return order;
}

}  // namespace tutti::detail
