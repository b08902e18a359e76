#include "actors/sets/set_waits.hpp"

#include <algorithm>

#include "actors/sets/set_actor.hpp"
#include "base/text.hpp"

namespace tutti::detail {

namespace {

// How long the coordinator gets to find the details of a mismatch.
constexpr RunTime mismatch_limit{3000};

// A collective may still finish on what a departed member has sent. It does so at once, or not at all.
constexpr RunTime doomed_limit{50};

// The collectives that an aborting member had finished may finish on the others too, but nobody waits long for them.
constexpr RunTime aborted_limit{1000};

}  // namespace

/// The first operation of a lane.
class SetWaits::Subject final : public WaitWatcher::Subject {
public:
    Subject(const SetWaits& waits, const Lane& lane) noexcept
        : context_(waits.context_), set_(waits.set_), lane_(lane) {}

    std::string title() const override { return set_.title(lane_.first()); }
    std::vector<int> peers() const override { return lane_.awaited_peers(); }

    std::string awaited_text(std::string ranks) const override {
        return ranks.empty() ? std::string(other_wait()) : ranks;
    }

    /// The members may disagree so badly that none of their messages meet, which only the coordinator can find out.
    void inquire() const override {
        context_.driver.tell_coordinator(Waiting{set_.id(), set_.membership()->members, lane_.first().sequence});
        if (!other_wait().empty()) context_.is_order_due = true;
    }

private:
    std::string_view other_wait() const noexcept {
        return lane_.first().steps ? lane_.first().steps->other_wait() : "";
    }

    RankContext& context_;
    const SetActor& set_;
    const Lane& lane_;
};

RunTime SetWaits::on_tick() {
    for (const auto& lane : set_.collectives().lanes())
        next_deadline_ = std::min(next_deadline_, lane->stamp(context_.now));
    if (context_.now >= next_deadline_) {
        next_deadline_ = RunTime::max();
        for (const auto& lane : set_.collectives().lanes()) watch_deadlines(*lane);
    }
    bool is_about_to_fail = false;
    RunTime due = next_deadline_;
    for (const auto& lane : set_.collectives().lanes()) {
        if (lane->is_idle()) continue;
        is_about_to_fail |= abort_ || lane->first().sequence >= set_.first_doomed().sequence ||
                            (lane->stall && lane->stall->mismatching_peer);
        // The oldest collective is watched on behalf of those that wait beside it.
        if (!set_.is_oldest(lane->first()) && !stall_of(*lane).mismatching_peer) continue;
        watch_collective(*lane);
        if (lane->stall) due = std::min(due, lane->stall->watcher.due_before(next_deadline_));
    }
    return is_about_to_fail ? context_.now : due;
}

void SetWaits::on_absent(const Absent& absent) {
    for (const auto& lane : set_.collectives().lanes()) {
        if (!lane->is_idle() && lane->first().sequence == absent.sequence)
            stall_of(*lane).watcher.on_absent(absent.ranks);
    }
}

void SetWaits::on_mismatch(Lane& lane, int peer) {
    Lane::Stall& stall = stall_of(lane);
    if (stall.mismatching_peer) return;
    stall.mismatching_peer = peer;
    stall.mismatch_since = context_.now;
    stall.watcher.inquire_often();
    watch_collective(lane);
}

Lane::Stall& SetWaits::stall_of(Lane& lane) const {
    return lane.stall ? *lane.stall : lane.stall.emplace(Lane::Stall{{context_, lane.first().timeout}});
}

void SetWaits::watch_deadlines(Lane& lane) {
    const RunTime now = context_.now;
    const Operation* late = lane.operations().find([&](const Operation& operation) {
        next_deadline_ = std::min(next_deadline_, operation.since + operation.timeout);
        return now > operation.since + operation.timeout;
    });
    if (late == nullptr) return;
    set_.fail(stall_of(lane).watcher.time_out(Subject(*this, lane), set_.title(*late), late->timeout));
    next_deadline_ = {};
}

void SetWaits::watch_collective(Lane& lane) {
    const Operation& operation = lane.first();
    Lane::Stall& stall = stall_of(lane);
    if (stall.mismatching_peer) {
        if (context_.now - stall.mismatch_since.value() > mismatch_limit) {
            const std::string message = fmt::format("{}: ranks {} and {} disagree on this call or an earlier one",
                                                    set_.title(operation), context_.rank, *stall.mismatching_peer);
            return set_.fail_at(operation, {Errc::mismatch, message, {*stall.mismatching_peer}});
        }
    } else if (operation.sequence >= set_.first_doomed().sequence && stall.watcher.elapsed() >= doomed_limit) {
        return set_.fail_for_lack_of(operation, set_.first_doomed().rank);
    }
    // A member that never opened the set knows too little of it to fail it.
    for (const int rank : stall.watcher.absent()) {
        if (!context_.statuses.has_dropped(rank, set_.id())) continue;
        const std::string message = fmt::format(
            "{} needs rank {}, which has dropped its last handle of that set, or the future that would have given it",
            set_.title(operation), rank);
        return set_.fail_at(operation, {Errc::peer_lost, message, {rank}});
    }
    if (abort_ && stall.watcher.elapsed() >= aborted_limit) return set_.fail_at(operation, Fault(*abort_));
    stall.watcher.on_tick(Subject(*this, lane));
}

}  // namespace tutti::detail
