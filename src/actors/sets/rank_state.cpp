#include "actors/sets/rank_state.hpp"

#include <algorithm>

#include "base/log.hpp"
#include "base/text.hpp"

namespace tutti::detail {

namespace {

// A connection breaks when its peer goes, and then the coordinator soon says why. Only otherwise is the network blamed.
constexpr RunTime broken_connection_limit{1000};

// A peer answers a ping only when its engine is stepped, which a busy machine can put off for longer than a heartbeat.
constexpr RunTime least_ping_limit{2000};

}  // namespace

RankState::RankState(Driver& driver, const Rails::Transports& transports, const Setup& setup)
    : engine_(transports),
      context_{driver, setup.settings, engine_, setup.rank, setup.ranks},
      reconfiguration_calls_(context_, sets_, setup.has_coordinator),
      halt_fault_{Errc::system, fmt::format("rank {} is out of memory", setup.rank), {setup.rank}},
      has_coordinator_(setup.has_coordinator) {}

void RankState::on_tick(RunTime now) {
    context_.now = now;
    sets_.on_tick();
    reconfiguration_calls_.on_tick();
    if (now >= next_ping_) ping();
    ask_for_statuses();
    if (std::exchange(context_.is_order_due, false)) {
        if (CallOrder order = sets_.order(); order.sets.size() > 1) context_.driver.tell_coordinator(order);
    }
    watch_broken_connections();
}

/// A peer that does not answer through the coordinator either is busy in a long combine, or else will be declared lost.
/// Its silence says nothing about the network between the two.
void RankState::ping() {
    const RunTime period = std::max(context_.settings.liveness, least_ping_limit) / heartbeats_per_liveness;
    if (std::exchange(next_ping_, context_.now + period) == RunTime{}) return;
    const auto is_busy = [&](int peer) {
        context_.statuses.request({&peer, 1}, context_.now, period);
        return context_.statuses.is_silent(peer, context_.now);
    };
    engine_.rails().ping_awaited(heartbeats_per_liveness, is_busy);
    if (!delivering_since_ || context_.now - *delivering_since_ < period) return;
    for (int peer = 0; peer < std::ssize(context_.ranks); ++peer) {  // the transports do not say whom they wait for
        const int host = context_.ranks[peer].host;
        if (host >= 0 && host != context_.ranks[context_.rank].host && !context_.departures.contains(peer))
            has_seen_busy_peer_ |= is_busy(peer);
    }
}

void RankState::ask_for_statuses() {
    if (const auto question = context_.statuses.take_query()) context_.driver.tell_coordinator(*question);
}

void RankState::tell_status() {
    PeerStatus status{context_.rank, sets_.activity(), sets_.closed()};
    if (!status.dropped.empty() && !engine_.rails().flush()) status.dropped.clear();  // until it is asked again
    context_.driver.tell_coordinator(status);
}

void RankState::watch_broken_connections() {
    for (Matcher::BrokenConnection& broken : engine_.rails().take_broken_connections())
        broken_connections_.emplace_back(std::move(broken), context_.now);
    std::erase_if(broken_connections_, [&](const auto& entry) {
        const auto& [broken, since] = entry;
        const int peer = broken.peer;
        if (context_.departures.contains(peer)) return true;
        if (!broken.is_tampered && context_.now - since < broken_connection_limit) return false;
        const std::string reason = fmt::format("cannot be reached from rank {}: {}", context_.rank, broken.reason);
        context_.driver.tell_coordinator(LinkDown{peer});
        // Frames have been dropped, perhaps of operations that this rank thinks done.
        sets_.fail_all({Errc::peer_lost, fmt::format("rank {} {}", peer, reason), {peer}}, peer);
        on_gone({.rank = peer, .reason = reason});
        return true;
    });
}

void RankState::on_message(const Message& message) {
    if (const auto* gone = std::get_if<Gone>(&message)) {
        on_gone(*gone);
    } else if (const auto* failed = std::get_if<SetFailed>(&message)) {
        sets_.on_failed(*failed);
    } else if (const auto* absent = std::get_if<Absent>(&message)) {
        sets_.on_absent(*absent);
        reconfiguration_calls_.on_absent(*absent);
        ask_for_statuses();
    } else if (const auto* inquiry = std::get_if<Inquire>(&message)) {
        sets_.on_inquire(*inquiry);
    } else if (std::holds_alternative<StatusQuery>(message)) {
        tell_status();
    } else if (const auto* status = std::get_if<PeerStatus>(&message)) {
        context_.statuses.on_status(*status, context_.now);
    } else if (const auto* outcome = std::get_if<Reconfigured>(&message)) {
        reconfiguration_calls_.on_reconfigured(*outcome);
    } else if (const auto* waiting = std::get_if<ReconfigureWaiting>(&message)) {
        reconfiguration_calls_.on_waiting(*waiting);
    } else if (const auto* refusal = std::get_if<Refused>(&message)) {
        on_coordinator_lost(refusal->fault);
    } else if (std::holds_alternative<LeaveAck>(message)) {
        sets_.unreceived().on_leave_ack();
        signed_off_ = true;
    }
}

void RankState::on_gone(const Gone& gone) {
    if (gone.rank == context_.rank || context_.departures.contains(gone.rank)) return;
    Gone& departure = context_.departures.emplace(gone.rank, gone).first->second;
    std::ranges::sort(departure.begun);
    log(gone.left ? LogLevel::debug : LogLevel::info, fmt::format("rank {} {}", gone.rank, gone.reason));
    engine_.rails().peer_gone(gone.rank);
    sets_.on_gone(departure);
}

void RankState::on_coordinator_lost(const Fault& fault) {
    if (std::exchange(signed_off_, true)) return;
    sets_.fail_all(fault);
    reconfiguration_calls_.on_coordinator_lost(fault);
}

[[gnu::cold, gnu::noinline]] void RankState::halt(const std::exception& cause) noexcept {
    if (halt_failure_) return;
    release_memory_reserve();
    halt_failure_ = out_of_memory_;
    if (dynamic_cast<const std::bad_alloc*>(&cause) == nullptr) {
        if_memory_allows([&] {
            halt_fault_.message = fmt::format("rank {} cannot go on: {}", context_.rank, cause.what());
            halt_failure_ = Failure::of(halt_fault_);
        });
    }
    signed_off_ = true;
    sets_.halt(halt_fault_, halt_failure_);
    reconfiguration_calls_.halt(halt_failure_);
    context_.driver.on_halted();
}

void RankState::abort_all() {
    has_exception_ = true;
    sets_.abort_all();
    reconfiguration_calls_.abort_all();
}

bool RankState::is_delivered() {
    if (!delivering_since_) delivering_since_ = context_.now;
    const bool flushed = engine_.rails().flush();
    watch_broken_connections();
    return signed_off_ || (flushed && broken_connections_.empty());
}

RunTime RankState::delivery_limit() const noexcept { return context_.settings.liveness + 2 * broken_connection_limit; }

RunTime RankState::sign_off_limit(bool has_standbys) const noexcept {
    constexpr int liveness_limits_of_takeover = 5;
    return std::min(context_.settings.liveness, longest_timeout) * (has_standbys ? liveness_limits_of_takeover : 1);
}

void RankState::note_exception(std::string_view text) noexcept try {
    constexpr std::size_t longest_exception = 256;
    has_exception_ = true;
    exception_ = text.substr(0, longest_exception);
} catch (const std::bad_alloc& error) {
    halt(error);
}

void RankState::sign_off() {
    if (!is_delivered()) {
        sets_.fail_all({Errc::timeout,
                        fmt::format("rank {} could not deliver its data before it left", context_.rank),
                        {context_.rank}});
    }
    if (!exception_.empty()) sets_.unreceived().on_exception();
    engine_.rails().first().take_in_all();
    if (!has_coordinator_) signed_off_ = true;
    if (signed_off_) return;
    context_.driver.tell_coordinator(
        Leave{sets_.final_records(), exception_, engine_.rails().messenger().log().arrivals(), has_exception_});
}

}  // namespace tutti::detail
