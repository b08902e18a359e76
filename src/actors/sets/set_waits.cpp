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
    if (host_.now >= next_deadline_) {
        next_deadline_ = RunTime::max();
        for_each_lane([&](Lane& lane) { watch_deadlines(lane); });
    }
    // The oldest collective speaks for those that wait beside it.
    for (const auto& lane : lanes_) {
        if (lane->is_idle() || !(is_oldest(lane->first()) || stall_of(*lane).dissenter)) continue;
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
    if (operation.errand) {  // it may be waiting for its GPU
        const auto gone = host_.departures.find(peer);
        if (gone != host_.departures.end() && !gone->second.left) fail_for_lack_of(operation, peer);
    } else if (host_.doings.has_dropped(peer, id_)) {
        std::optional<RunTime>& since = stall_of(channel.lane).forsaken_since;
        since = since.value_or(host_.now);
        if (host_.now - *since <= forsaken_limit) return;
        fail({Errc::peer_lost,
              fmt::format("{} needs rank {}, which has dropped its last handle of that set", title(operation), peer),
              {peer}});
    }
}

void SetActor::watch_deadlines(Lane& lane) {
    const RunTime now = host_.now;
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
    const RunTime now = host_.now;
    const Operation& operation = lane.first();
    Lane::Stall& stall = stall_of(lane);
    if (stall.dissenter && now - stall.dissent_since > verdict_limit) {
        return fail_at(operation, {Errc::mismatch,
                                   fmt::format("{}: ranks {} and {} disagree on this call or an earlier one",
                                               title(operation), world_rank(), *stall.dissenter),
                                   {*stall.dissenter}});
    }
    if (!stall.dissenter && operation.sequence >= doom_.sequence && now - stall.since >= doomed_limit) {
        return fail_for_lack_of(operation, doom_.rank);
    }
    // A member that never opened the set knows too little of it to fail it.
    const auto forgoer =
        std::ranges::find_if(stall.absent, [&](int rank) { return host_.doings.has_dropped(rank, id_); });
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
    if (lane.is_idle() || host_.now < stall_of(lane).next_inquiry) return;
    const Operation& operation = lane.first();
    Lane::Stall& stall = stall_of(lane);
    const RunTime period = host_.inquiry_period_for(operation.timeout);
    stall.next_inquiry = host_.now + (stall.dissenter ? first_inquiry : period);
    host_.doings.want(awaited_ranks(lane), host_.now, period);
    if (operation.sequence == never) return;
    host_.driver.tell_coordinator(Waiting{id_, membership_->members, operation.sequence});
    if (operation.errand) host_.is_order_due = true;
}

void SetActor::watch_stall(Lane& lane) {
    const RunTime now = host_.now;
    if (lane.is_idle() || now < stall_of(lane).next_warning) return;
    Lane::Stall& stall = stall_of(lane);
    stall.next_warning = now + host_.settings.stall_warning;
    if (const std::string awaited = awaited_text(lane); !awaited.empty()) {
        log_warning(
            fmt::format("{} has waited {} for {}", title(lane.first()), duration_text(now - stall.since), awaited));
    }
}

Lane::Stall& SetActor::stall_of(Lane& lane) const {
    if (lane.stall) return *lane.stall;
    const RunTime now = host_.now;
    return lane.stall.emplace(
        Lane::Stall{.since = now,
                    .next_inquiry = now + std::min(first_inquiry, host_.inquiry_period_for(lane.first().timeout)),
                    .next_warning = now + host_.settings.stall_warning});
}

void SetActor::on_absent(const Absent& absent) {
    for (const auto& lane : lanes_) {
        if (lane->is_idle() || lane->first().sequence != absent.sequence) continue;
        stall_of(*lane).absent = absent.ranks;
        host_.doings.want(absent.ranks, host_.now, inquiry_period);
    }
}

/// Those that the coordinator has found absent, or else those that this rank's own transfers wait for.
std::vector<int> SetActor::awaited_ranks(Lane& lane) const {
    return stall_of(lane).absent.empty() ? lane.awaited_peers() : stall_of(lane).absent;
}

std::string SetActor::awaited_text(Lane& lane) const {
    if (const std::vector<int> ranks = awaited_ranks(lane); !ranks.empty())
        return host_.doings.describe(ranks, host_.now) + other_tag_text(lane);
    return lane.first().errand ? "work on a GPU, its own or a member's" : "";
}

std::string SetActor::other_tag_text(Lane& lane) const {
    const Membership& pair = lane.membership();
    if (lane.first().sequence != never || pair.rank == 0) return {};
    const std::optional<int> tag = host_.engine.rails().unreceived_tag(id_, pair.members[0]);
    return tag ? fmt::format("; its message with tag {} has come, and no receive takes that", *tag) : "";
}

SetOrder SetActor::order() const {
    SetOrder order{.set = id_, .begun = history_.end()};
    for (const auto& lane : lanes_) {
        const std::size_t limit = order.calls.size() + calls_ordered_in_lane;
        lane->operations().find([&](const Operation& operation) {
            if (operation.errand && operation.errand->ticket) {
                const gpu::Ticket& ticket = *operation.errand->ticket;
                order.calls.push_back({ticket.number(), operation.sequence, ticket.is_claimed(), title(operation)});
            }
            return order.calls.size() == limit;
        });
    }
    if (!order.calls.empty()) order.members = membership_->members;
    return order;
}

}  // namespace tutti::detail
