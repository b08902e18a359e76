#include "actors/sets/reconfiguration_calls.hpp"

#include <algorithm>

#include "base/log.hpp"
#include "base/text.hpp"
#include "control/coordinator/spare_pool.hpp"
#include "collectives/operations/checks.hpp"

namespace tutti::detail {

namespace {

constexpr std::uint64_t regrouping_salt = 1U << 16;  // beyond those of subsets and splits

}  // namespace

class RegroupCalls::Pending final : public Completion {
public:
    Pending(RegroupCalls& owner, SetActor& parent, Regrouped& result) noexcept
        : calls(owner), set(parent), outcome(result) {}

    void abort() override {
        const int rank = calls.host_.rank;
        is_abandoned = true;
        calls.give_up(*this, {Errc::aborted,
                              fmt::format("{} was aborted by rank {}, where an exception or a destroyed task left it "
                                          "unfinished",
                                          request.title, rank),
                              {rank}});
    }

    RegroupCalls& calls;
    SetActor& set;
    Regrouped& outcome;
    Regroup request;
    RunTime timeout{};
    std::optional<RunTime> since;  ///< The first tick after the call.
    RunTime next_inquiry{};
    RunTime next_warning{};
    std::vector<int> absent;
    Recorder::Track track = 0;
    bool is_given_up = false;
    bool is_abandoned = false;  ///< Its error is no news to the program.
};

Completion* RegroupCalls::start(SetActor& set, const Call& call, std::vector<int> options, Regrouped& outcome) {
    const bool admits = call.kind == Kind::admit;
    if (admits && set.refuses_collectives()) return Completion::failed(set.failure());

    const std::uint64_t sequence = set.begin_regrouping(call);
    const std::uint64_t number = admits ? sequence : set.count_shrink();
    auto* const pending = new Pending(*this, set, outcome);
    pending->timeout = host_.timeout_of(call);
    const std::vector<int>& members = set.membership()->members;
    const std::string name = call.name.empty() ? "" : " " + quote(call.name.substr(0, max_name_bytes));
    pending->request = {
        .set = set.id(),
        .successor = mix(mix(mix(set.id(), regrouping_salt), admits), number),
        .members = members,
        .sequence = sequence,
        .title =
            fmt::format("{}{} on {{{}}} ({})", name_of(call.kind), name, runs_text(members), place_text(call.where)),
        .admits = admits,
        .at_least = static_cast<int>(call.input.count),
        .digest = admits ? set.history()[sequence].digest() : 0,
        .options = std::move(options),
    };
    pending_.emplace(pending->request.successor, pending);
    if (Recorder* recorder = host_.engine.recorder()) {
        pending->track = recorder->begin({"regrouping", trace_category::operation, name_of(call.kind)},
                                         Details().add("set", runs_text(members)).add("at", place_text(call.where)));
    }

    try {
        check_options(call, set.membership()->size());
        if (pending->request.at_least < 0) refuse("passed a negative at_least");
    } catch (const BadArgument& error) {
        give_up(*pending, {Errc::invalid_argument,
                           fmt::format("{}: rank {} {}", pending->request.title, host_.rank, error.what()),
                           {host_.rank}});
    }
    host_.driver.tell_coordinator(pending->request);
    if (coordinator_loss_) {
        on_coordinator_lost(*coordinator_loss_);
    } else if (!has_coordinator_ && !pending->is_finished()) {
        decide_alone(*pending);
    }
    return pending;
}

void RegroupCalls::decide_alone(Pending& call) {
    if (call.request.at_least == 0) return on_regrouped({call.request.successor, call.request.members});
    give_up(call, {Errc::invalid_argument,
                   fmt::format("{} {}", call.request.title, too_few_replacements(call.request.at_least, 0))});
}

void RegroupCalls::on_tick() {
    for (const auto& [successor, call] : pending_) watch(*call);  // none ends here, since only a coordinator leaves any
}

void RegroupCalls::watch(Pending& call) {
    const RunTime now = host_.now;
    const RunTime period = host_.inquiry_period_for(call.timeout);
    if (!call.since) {
        call.since = now;
        call.next_inquiry = now + std::min(first_inquiry, period);
        call.next_warning = now + host_.settings.stall_warning;
    }
    if (now > *call.since + call.timeout) {
        return give_up(call, {Errc::timeout,
                              fmt::format("{} timed out on rank {} after {}, waiting for {}", call.request.title,
                                          host_.rank, duration_text(call.timeout), awaited_text(call)),
                              call.absent});
    }
    if (now >= call.next_warning) {
        call.next_warning = now + host_.settings.stall_warning;
        log_warning(fmt::format("{} has waited {} for {}", call.request.title, duration_text(now - *call.since),
                                awaited_text(call)));
    }
    if (now < call.next_inquiry) return;
    call.next_inquiry = now + period;
    host_.driver.tell_coordinator(Remind{call.request.set, call.request.successor});
    if (!call.set.failure())
        host_.driver.tell_coordinator(Waiting{call.request.set, call.request.members, call.request.sequence});
    host_.doings.want(call.absent, now, period);
}

std::string RegroupCalls::awaited_text(const Pending& call) const {
    if (!call.absent.empty()) return host_.doings.describe(call.absent, host_.now);
    return call.request.at_least > 0 ? "replacements, which are started only for ranks that fail" : "the coordinator";
}

void RegroupCalls::on_absent(const Absent& absent) {
    const auto found = pending_.find(absent.set);
    if (found == pending_.end()) return;
    found->second->absent = absent.ranks;
    host_.doings.want(absent.ranks, host_.now, inquiry_period);
}

/// Another member waits for this one to shrink the set.
void RegroupCalls::on_remind(const Remind& remind) {
    if (std::ranges::count(sets_.closed(), remind.set) == 0) return;
    const std::string message =
        fmt::format("shrink needs rank {}, which has dropped its last handle of that set", host_.rank);
    host_.driver.tell_coordinator(Withdraw{remind.successor, {Errc::peer_lost, message, {host_.rank}}});
}

void RegroupCalls::give_up(Pending& call, const Fault& fault) {
    if (std::exchange(call.is_given_up, true)) return;
    call.set.fail(fault);
    if (!call.request.admits) host_.driver.tell_coordinator(Withdraw{call.request.successor, fault});
    call.request.fault = fault;  // for a request that is yet to be sent
    if (!has_coordinator_) on_regrouped({.successor = call.request.successor, .fault = fault});
}

void RegroupCalls::abort_all() {
    for (const auto& [successor, call] : std::map(pending_)) call->abort();
}

void RegroupCalls::on_regrouped(const Regrouped& outcome) {
    const auto found = pending_.find(outcome.successor);
    if (found == pending_.end()) return;
    Pending& call = *found->second;
    if (outcome.members.empty()) {
        if (call.request.admits && call.set.failure()) return end(call, call.set.failure());
        if (call.set.failure()) call.set.failure()->seen = true;  // this error takes its place
        return end(call, Failure::of(Error(outcome.fault.code, outcome.fault.message, outcome.fault.ranks)));
    }
    if (outcome.newcomers > 0) host_.driver.meet(outcome);
    if (!call.request.admits) sets_.recover(call.request.set, call.request.members, outcome.members);
    call.outcome = outcome;
    end(call, nullptr);
}

void RegroupCalls::on_coordinator_lost(const Fault& fault) {
    coordinator_loss_ = fault;
    while (!is_idle()) on_regrouped({.successor = pending_.begin()->first, .fault = *coordinator_loss_});
}

void RegroupCalls::end(Pending& call, std::shared_ptr<Failure> failure) {
    if (failure && call.is_abandoned) failure->seen = true;
    call.set.end_regrouping(call.request.sequence, failure != nullptr);
    if (call.track != 0)
        host_.engine.recorder()->end(call.track, failure ? Details().add("error", failure->text()) : Details());
    call.failure = std::move(failure);
    pending_.erase(call.request.successor);
    host_.driver.finish(call);
}

}  // namespace tutti::detail
