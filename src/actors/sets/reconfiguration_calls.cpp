#include "actors/sets/reconfiguration_calls.hpp"

#include <algorithm>

#include "base/text.hpp"
#include "collectives/operations/checks.hpp"
#include "control/coordinator/spare_pool.hpp"

namespace tutti::detail {

namespace {

constexpr std::uint64_t reconfiguration_salt = 1U << 16;  // beyond those of subsets and splits

}  // namespace

class ReconfigurationCalls::Pending final : public Completion, public WaitWatcher::Subject {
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

    std::string title() const override { return request.title; }
    std::vector<int> peers() const override { return {}; }

    std::string awaited_text(std::string ranks) const override {
        if (!ranks.empty()) return ranks;
        return request.at_least > 0 ? "replacements, which are started only for ranks that fail" : "the coordinator";
    }

    void inquire() const override {
        calls.context_.driver.tell_coordinator(ReconfigureWaiting{request.set, request.successor});
        if (!set.failure())
            calls.context_.driver.tell_coordinator(Waiting{request.set, request.members, request.sequence});
    }

    ReconfigurationCalls& calls;
    SetActor& set;
    Reconfigured& outcome;
    Reconfigure request;
    RunTime timeout{};
    std::optional<WaitWatcher> wait;  ///< From the first tick after the call.
    Recorder::Track track = 0;
    bool is_given_up = false;
    bool is_abandoned = false;  ///< Its error is no news to the program.
};

Completion* ReconfigurationCalls::start(SetActor& set, const Call& call, std::vector<int> options,
                                        Reconfigured& outcome) {
    const bool admits = call.kind == Kind::admit;
    if (admits && set.refuses_collectives()) return Completion::ready(set.failure());

    const std::uint64_t sequence = set.collectives().begin_reconfiguration(call);
    const std::uint64_t number = admits ? sequence : set.collectives().count_shrink();
    const auto forget = [this](Pending* unused) {
        pending_.erase(unused->request.successor);
        unused->release();
    };
    std::unique_ptr<Pending, decltype(forget)> pending(new Pending(*this, set, outcome), forget);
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
        .digest = admits ? set.collectives().history()[sequence].digest() : 0,
        .options = std::move(options),
    };
    pending_.emplace(pending->request.successor, pending.get());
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
    return pending.release();
}

void ReconfigurationCalls::decide_alone(Pending& call) {
    if (call.request.at_least == 0) return on_reconfigured({call.request.successor, call.request.members});
    give_up(call, {Errc::invalid_argument,
                   fmt::format("{} {}", call.request.title, too_few_replacements(call.request.at_least, 0))});
}

void ReconfigurationCalls::on_tick() {
    for (const auto& [successor, call] : pending_) {  // none ends here, since only a coordinator leaves any pending
        if (!call->wait) call->wait.emplace(context_, call->timeout);
        if (call->wait->elapsed() > call->timeout) {
            give_up(*call, call->wait->time_out(*call, call->request.title, call->timeout));
        } else {
            call->wait->on_tick(*call);
        }
    }
}

void ReconfigurationCalls::on_absent(const Absent& absent) {
    const auto found = pending_.find(absent.set);
    if (found != pending_.end() && found->second->wait) found->second->wait->on_absent(absent.ranks);
}

/// Another member waits for this one to shrink the set.
void ReconfigurationCalls::on_waiting(const ReconfigureWaiting& waiting) {
    if (std::ranges::count(sets_.closed(), waiting.set) == 0) return;
    const std::string message =
        fmt::format("shrink needs rank {}, which has dropped its last handle of that set", context_.rank);
    context_.driver.tell_coordinator(Withdraw{waiting.successor, {Errc::peer_lost, message, {context_.rank}}});
}

void ReconfigurationCalls::give_up(Pending& call, const Fault& fault) {
    if (std::exchange(call.is_given_up, true)) return;
    call.set.fail(fault);
    context_.driver.tell_coordinator(Withdraw{call.request.successor, fault});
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
        return end(call, Failure::of(outcome.fault));
    }
    if (outcome.newcomers > 0) context_.driver.connect_newcomers(outcome);
    if (!call.request.admits) sets_.recover(call.request.set, call.request.members, outcome.members);
    call.outcome = outcome;
    end(call, nullptr);
}

void ReconfigurationCalls::on_coordinator_lost(const Fault& fault) {
    coordinator_loss_ = fault;
    while (!is_idle()) on_reconfigured({.successor = pending_.begin()->first, .fault = *coordinator_loss_});
}

void ReconfigurationCalls::halt(const std::shared_ptr<Failure>& failure) noexcept {
    while (!is_idle()) end(*pending_.begin()->second, failure);
}

void ReconfigurationCalls::end(Pending& call, std::shared_ptr<Failure> failure) noexcept {
    if (failure && call.is_abandoned) failure->seen = true;
    call.set.collectives().end_reconfiguration(call.request.sequence, failure != nullptr);
    if (call.track != 0) context_.end_track(call.track, failure.get());
    call.failure = std::move(failure);
    pending_.erase(call.request.successor);
    context_.driver.finish(call);
}

}  // namespace tutti::detail
