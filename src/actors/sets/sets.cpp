#include "actors/sets/sets.hpp"

#include <algorithm>
#include <ranges>

#include "actors/sets/final_records.hpp"
#include "base/log.hpp"
#include "base/ranks.hpp"
#include "base/text.hpp"

namespace tutti::detail {

namespace {

constexpr std::size_t closed_sets_remembered = 64;

/// Up to `most` calls before sequence number `end`.
SetRecord record_of(SetId id, const Membership& membership, const History& history, std::uint64_t end,
                    std::uint64_t most) {
    SetRecord record{.set = id, .members = membership.members, .begun = history.end()};
    const Preferences& chosen = membership.preferences;
    const std::uint64_t last = std::min(end, history.end());
    const std::uint64_t from = most == 1 ? end - 1 : last - std::min(last, most);
    for (std::uint64_t at = std::max(from, history.begin()); at < last; ++at) {
        const Signature& call = history[at];
        record.calls.push_back({at, call.digest(), std::string(name_of(call.kind)), call.name(), field_texts(call),
                                place_text(call.where())});
        auto& fields = record.calls.back().fields;
        fields.emplace_back("lanes", fmt::to_string(membership.lanes));
        fields.emplace_back("hierarchical", chosen.hierarchical ? fmt::to_string(*chosen.hierarchical) : "auto");
        fields.emplace_back("reproducible", fmt::to_string(chosen.reproducible));
        fields.emplace_back("rounds_on_each_host", fmt::to_string(chosen.rounds_on_each_host));
        fields.emplace_back("high_priority", fmt::to_string(membership.has_high_priority));
    }
    return record;
}

bool concerns(const SetActor& set, std::optional<int> member) noexcept {
    return !member || set.membership()->rank_of(*member) >= 0;
}

}  // namespace

SetActor& Sets::open(SetId id, std::shared_ptr<const Membership> membership) {
    SetActor& set = open_.try_emplace(id, context_, id, std::move(membership)).first->second;
    unreceived_.on_opened(id, set.membership()->members);
    if (const auto failed = unopened_failures_.extract(id)) set.on_failed(failed.mapped());
    for (const auto& [fault, member] : permanent_faults_) {
        if (concerns(set, member)) set.fail(fault);
    }
    return set;
}

void Sets::close(SetId id) {
    SetActor& set = open_.at(id);
    set.failure_waits().give_up_all("the last handle of the set is gone");
    if (set.is_idle()) return free_closed(set);
    closing_.insert(id);
}

void Sets::discard_unopened(SetId id, const std::vector<int>& possible_members) {
    context_.engine.rails().discard(id, possible_members);
    if (forgone_.size() == closed_sets_remembered) forgone_.pop_front();
    forgone_.push_back(id);
}

void Sets::free_closed(SetActor& set) {
    const SetId id = set.id();
    if (set.failure()) {
        closed_after_failure_.insert(id);
        if (!set.failure()->seen) keep_unseen(set);
    }
    context_.engine.rails().discard(id, set.membership()->members);
    unreceived_.on_closed(id);
    if (closed_.size() == closed_sets_remembered) closed_.pop_front();
    set.collectives().history().forget_oldest();
    // Not `push_back`, whose failure would leave the set without its history.
    closed_.emplace_back(id, set.membership(), std::move(set.collectives().history()), std::move(set.messages().log()));
    closing_.erase(id);
    open_.erase(id);
}

void Sets::keep_unseen(const SetActor& set) {
    if (unseen_.size() >= 2 * unseen_when_pruned_) {
        std::erase_if(unseen_, [](const Unseen& one) { return one.failure->seen.load(); });
        unseen_when_pruned_ = unseen_.size();
    }
    unseen_.push_back({set.id(), set.membership(), set.failure()});
}

void Sets::on_tick() {
    context_.ticks.begin_tick(context_.now);
    while (SetActor* const set = context_.ticks.take_due()) {
        set->on_tick();
        if (set->is_idle() && closing_.contains(set->id())) free_closed(*set);
    }
}

void Sets::on_gone(const Gone& gone) {
    for (auto& [id, set] : open_) set.on_gone(gone);
}

void Sets::on_failed(const SetFailed& failed) {
    if (const auto found = open_.find(failed.set); found != open_.end()) return found->second.on_failed(failed);
    if (closed_after_failure_.contains(failed.set)) return;
    std::uint64_t& horizon = unopened_failures_.try_emplace(failed.set, failed).first->second.horizon;
    horizon = std::min(horizon, failed.horizon);
    context_.engine.rails().refuse(failed.set, static_cast<std::uint32_t>(horizon), failed.members);
}

void Sets::on_absent(const Absent& absent) {
    if (const auto found = open_.find(absent.set); found != open_.end()) found->second.on_absent(absent);
}

void Sets::on_inquire(const Inquire& inquiry) {
    const auto answer = [&](const Membership& membership, const History& history) {
        const std::uint64_t most = inquiry.history ? calls_reported : 1;
        context_.driver.tell_coordinator(
            Answer{inquiry.inquiry, record_of(inquiry.set, membership, history, inquiry.sequence + 1, most)});
    };
    if (const auto found = open_.find(inquiry.set); found != open_.end()) {
        return answer(*found->second.membership(), found->second.collectives().history());
    }
    const auto closed = std::ranges::find(closed_, inquiry.set, &ClosedSet::id);
    if (closed == closed_.end()) return context_.driver.tell_coordinator(Answer{inquiry.inquiry, {.set = inquiry.set}});

    const Membership& membership = *closed->membership;
    if (closed->history.end() <= inquiry.sequence) {  // the asker would wait until its deadline
        const int me = membership.members[membership.rank];
        const SetFailed failed{
            inquiry.set,
            membership.members,
            closed->history.end(),
            {Errc::peer_lost,
             fmt::format("collective #{} on {{{}}} needs rank {}, which has dropped its last handle of that set",
                         inquiry.sequence, runs_text(membership.members), me),
             {me}}};
        context_.driver.tell_coordinator(failed);
    }
    answer(membership, closed->history);
}

std::vector<SetId> Sets::closed() const {
    std::vector<SetId> ids(forgone_.begin(), forgone_.end());
    std::ranges::transform(closed_, std::back_inserter(ids), &ClosedSet::id);
    return ids;
}

void Sets::recover(SetId set, const std::vector<int>& members, const std::vector<int>& survivors) {
    recovered_.insert(set);
    unreceived_.on_shrunk(members);
    std::ranges::set_difference(ascending(members), ascending(survivors), std::inserter(left_out_, left_out_.end()));

    // Survivors that unwind abort the sets that they are in, and others may time out on them meanwhile.
    const auto follows_from_it = [&](const std::vector<int>& others, std::optional<Errc> code) {
        return code && is_secondary(*code) && has_all_ranks(members, others);
    };
    for (const auto& [id, actor] : open_) {
        if (actor.failure() && follows_from_it(actor.membership()->members, actor.failure()->code()))
            actor.failure()->seen = true;
    }
    for (const Unseen& one : unseen_) {
        if (follows_from_it(one.membership->members, one.failure->code())) one.failure->seen = true;
    }
    for (const auto& [id, failed] : unopened_failures_) {
        if (follows_from_it(failed.members, failed.fault.code)) recovered_.insert(id);
    }
}

bool Sets::is_recovered(SetId id, const std::vector<int>& members) const {
    return recovered_.contains(id) || std::ranges::any_of(members, [&](int rank) { return left_out_.contains(rank); });
}

FlightRecord Sets::flight_record() {
    FlightRecord record;
    for (auto& [id, set] : open_) set.add_to(record);
    for (const ClosedSet& closed : closed_) record.add(closed.history, closed.messages, closed.membership->members);
    return record;
}

std::string Sets::activity() {
    Activity activity;
    for (auto& [id, set] : open_) set.add_to(activity);
    for (const ClosedSet& closed : closed_)
        activity.note_latest(closed.history, closed.messages, closed.membership->members);
    return activity.text();
}

bool Sets::has_failures() const {
    return !closed_after_failure_.empty() || !unopened_failures_.empty() ||
           std::ranges::any_of(open_, [](const auto& entry) { return entry.second.failure() != nullptr; });
}

void Sets::fail_all(const Fault& fault, std::optional<int> member) {
    permanent_faults_.emplace_back(fault, member);
    for (auto& [id, set] : open_) {
        if (concerns(set, member)) set.fail(fault);
    }
}

void Sets::on_leaving(bool spares_recent) {
    for (auto& [id, set] : open_) {
        set.failure_waits().give_up_all("this rank has left the job");
        set.messages().on_leaving(spares_recent);
    }
}

void Sets::abort_all() {
    for (auto& [id, set] : open_) set.abort();
}

void Sets::halt(const Fault& fault, const std::shared_ptr<Failure>& failure) noexcept {
    for (auto& [id, set] : open_) set.halt(fault, failure);
}

std::vector<SetRecord> Sets::final_records() {
    FinalRecords records;
    const auto add = [&](SetId id, const Membership& membership, const History& history) {
        records.add(record_of(id, membership, history, history.end(), records.calls_wanted()));
    };
    for (auto& [id, set] : open_) add(id, *set.membership(), set.collectives().history());
    for (const ClosedSet& closed : std::views::reverse(closed_)) add(closed.id, *closed.membership, closed.history);
    if (records.unchecked() > 0) {
        log_warning(
            fmt::format("rank {} leaves with so many sets that the last calls of {} of them are not compared with "
                        "those of the other members; drop sets that are no longer needed",
                        context_.rank, records.unchecked()));
    }
    return std::move(records).take();
}

CallOrder Sets::order() const {
    CallOrder order;
    for (const auto& [id, set] : open_) set.add_to(order);
    return order;
}

std::shared_ptr<Failure> Sets::unseen_failure() const {
    for (const auto& [id, membership, failure] : unseen_) {
        if (!failure->seen && !is_recovered(id, membership->members)) return failure;
    }
    for (const auto& [id, set] : open_) {
        if (set.failure() && !set.failure()->seen && !is_recovered(id, set.membership()->members)) return set.failure();
    }
    for (const auto& [id, failed] : unopened_failures_) {
        if (!is_recovered(id, failed.members)) return Failure::of(failed.fault);
    }
    const std::optional<Fault> unreceived = unreceived_message();
    return unreceived ? Failure::of(*unreceived) : nullptr;
}

std::optional<Fault> Sets::unreceived_message() const {
    return unreceived_.find([&](SetId id) {
        const auto found = open_.find(id);
        if (found != open_.end()) return found->second.failure() != nullptr;
        return closed_after_failure_.contains(id) || unopened_failures_.contains(id);
    });
}

}  // namespace tutti::detail
