#include "actors/sets/reconfiguration_calls.hpp"

#include <algorithm>

#include "base/log.hpp"
#include "base/text.hpp"
#include "collectives/operations/checks.hpp"
#include "control/coordinator/spare_pool.hpp"

namespace tutti::detail {

namespace {

constexpr std::uint64_t reconfiguration_salt = 1U << 16;  // beyond those of subsets and splits

}  // namespace

class ReconfigurationCalls::Pending final : public Completion {
public:
    Pending(ReconfigurationCalls& owner, SetActor& parent, Reconfigured& result) noexcept
        : calls(owner), set(parent), outcome(result) {}

    void abort() override {
        const int rank = calls.context_.rank;
        is_abandoned = true;
        calls.give_up(*this, {Errc::aborted,
                              fmt::format("{} was aborted by rank {}, where an exception or a destroyed task left it "
                                          "unfinished",
                                          request.title, rank),
                              {rank}});
    }

    ReconfigurationCalls& calls;
    SetActor& set;
    Reconfigured& outcome;
    Reconfigure request;
    RunTime timeout{};
    std::optional<RunTime> since;  ///< The first tick after the call.
    RunTime next_inquiry{};
    RunTime next_warning{};
    std::vector<int> absent;
    Recorder::Track track = 0;
    bool is_given_up = false;
    bool is_abandoned = false;  ///< Its error is no news to the program.
};

Completion* ReconfigurationCalls::start(SetActor& set, const Call& call, std::vector<int> options,
                                        Reconfigured& outcome) {
    const bool admits = call.kind == Kind::admit;
    if (admits && set.refuses_collectives()) return Completion::failed(set.failure());

    const std::uint64_t sequence = set.begin_reconfiguration(call);
    const std::uint64_t number = admits ? sequence : set.count_shrink();
    auto* const pending = new Pending(*this, set, outcome);
    pending->timeout = context_.timeout_of(call);
    const std::vector<int>& members = set.membership()->members;
    const std::string name = call.name.empty() ? "" : " " + quote(call.name.substr(0, max_name_bytes));
    pending->request = {
        .set = set.id(),
        .successor = mix(mix(mix(set.id(), reconfiguration_salt), admits), number),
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
    if (Recorder* recorder = context_.engine.recorder()) {
        pending->track = recorder->begin({"regrouping", trace_category::operation, name_of(call.kind)},
                                         Details().add("set", runs_text(members)).add("at", place_text(call.where)));
    }

    try {
        check_options(call, set.membership()->size());
        if (pending->request.at_least < 0) refuse("passed a negative at_least");
    } catch (const BadArgument& error) {
        give_up(*pending, {Errc::invalid_argument,
                           fmt::format("{}: rank {} {}", pending->request.title, context_.rank, error.what()),
                           {context_.rank}});
    }
    context_.driver.tell_coordinator(pending->request);
    if (coordinator_loss_) {
        on_coordinator_lost(*coordinator_loss_);
    } else if (!has_coordinator_ && !pending->is_finished()) {
        decide_alone(*pending);
    }
    return pending;
}

void ReconfigurationCalls::decide_alone(Pending& call) {
    if (call.request.at_least == 0) return on_reconfigured({call.request.successor, call.request.members});
    give_up(call, {Errc::invalid_argument,
                   fmt::format("{} {}", call.request.title, too_few_replacements(call.request.at_least, 0))});
}

void ReconfigurationCalls::on_tick() {
    for (const auto& [successor, call] : pending_) watch(*call);  // none ends here, since only a coordinator leaves any
}

void ReconfigurationCalls::watch(Pending& call) {
    const RunTime now = context_.now;
    const RunTime period = context_.inquiry_period_for(call.timeout);
    if (!call.since) {
        call.since = now;
        call.next_inquiry = now + std::min(first_inquiry, period);
        call.next_warning = now + context_.settings.stall_warning;
    }
    if (now > *call.since + call.timeout) {
        return give_up(call, {Errc::timeout,
                              fmt::format("{} timed out on rank {} after {}, waiting for {}", call.request.title,
                                          context_.rank, duration_text(call.timeout), awaited_text(call)),
                              call.absent});
    }
    if (now >= call.next_warning) {
        call.next_warning = now + context_.settings.stall_warning;
        log_warning(fmt::format("{} has waited {} for {}", call.request.title, duration_text(now - *call.since),
                                awaited_text(call)));
    }
    if (now < call.next_inquiry) return;
    call.next_inquiry = now + period;
    context_.driver.tell_coordinator(Remind{call.request.set, call.request.successor});
    if (!call.set.failure())
        context_.driver.tell_coordinator(Waiting{call.request.set, call.request.members, call.request.sequence});
    context_.statuses.want(call.absent, now, period);
}

std::string ReconfigurationCalls::awaited_text(const Pending& call) const {
    if (!call.absent.empty()) return context_.statuses.describe(call.absent, context_.now);
    return call.request.at_least > 0 ? "replacements, which are started only for ranks that fail" : "the coordinator";
}

void ReconfigurationCalls::on_absent(const Absent& absent) {
    const auto found = pending_.find(absent.set);
    if (found == pending_.end()) return;
    found->second->absent = absent.ranks;
    context_.statuses.want(absent.ranks, context_.now, inquiry_period);
}

/// Another member waits for this one to shrink the set.
void ReconfigurationCalls::on_remind(const Remind& remind) {
    if (std::ranges::count(sets_.closed(), remind.set) == 0) return;
    const std::string message =
        fmt::format("shrink needs rank {}, which has dropped its last handle of that set", context_.rank);
    context_.driver.tell_coordinator(Withdraw{remind.successor, {Errc::peer_lost, message, {context_.rank}}});
}

void ReconfigurationCalls::give_up(Pending& call, const Fault& fault) {
    if (std::exchange(call.is_given_up, true)) return;
    call.set.fail(fault);
    if (!call.request.admits) context_.driver.tell_coordinator(Withdraw{call.request.successor, fault});
    call.request.fault = fault;  // for a request that is yet to be sent
    if (!has_coordinator_) on_reconfigured({.successor = call.request.successor, .fault = fault});
}

void ReconfigurationCalls::abort_all() {
    for (const auto& [successor, call] : std::map(pending_)) call->abort();
}

void ReconfigurationCalls::on_reconfigured(const Reconfigured& outcome) {
    const auto found = pending_.find(outcome.successor);
    if (found == pending_.end()) return;
    Pending& call = *found->second;
    if (outcome.members.empty()) {
        if (call.request.admits && call.set.failure()) return end(call, call.set.failure());
        if (call.set.failure()) call.set.failure()->seen = true;  // this error takes its place
        return end(call, Failure::of(Error(outcome.fault.code, outcome.fault.message, outcome.fault.ranks)));
    }
    if (outcome.newcomers > 0) context_.driver.meet(outcome);
    if (!call.request.admits) sets_.recover(call.request.set, call.request.members, outcome.members);
    call.outcome = outcome;
    end(call, nullptr);
}

void ReconfigurationCalls::on_coordinator_lost(const Fault& fault) {
    coordinator_loss_ = fault;
    while (!is_idle()) on_reconfigured({.successor = pending_.begin()->first, .fault = *coordinator_loss_});
}

void ReconfigurationCalls::end(Pending& call, std::shared_ptr<Failure> failure) {
    if (failure && call.is_abandoned) failure->seen = true;
    call.set.end_reconfiguration(call.request.sequence, failure != nullptr);
    if (call.track != 0)
        context_.engine.recorder()->end(call.track, failure ? Details().add("error", failure->text()) : Details());
    call.failure = std::move(failure);
    pending_.erase(call.request.successor);
    context_.driver.finish(call);
}

}  // namespace tutti::detail
