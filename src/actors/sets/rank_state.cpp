#include "actors/sets/rank_state.hpp"

#include <algorithm>

#include "base/log.hpp"
#include "base/text.hpp"
#include "control/connection.hpp"

namespace tutti::detail {

namespace {

// A connection breaks when its peer goes, and then the coordinator soon says why. Only otherwise is the network blamed.
constexpr RunTime breakage_limit{1000};

// A peer answers a ping only when its engine is stepped, which a busy machine can put off for longer than a heartbeat.
constexpr RunTime least_ping_limit{2000};

}  // namespace

Participant::Participant(Driver& driver, const Rails::Transports& transports, Terms terms)
    : engine_(transports),
      station_(engine_, {std::move(terms.gpu_obstacle), terms.ranks[terms.rank].machine,
                         terms.settings.nccl_across_hosts, terms.settings.liveness}),
      host_{driver, terms.settings, engine_, station_, terms.rank, terms.ranks},
      regroup_calls_(host_, sets_, terms.has_coordinator),
      has_coordinator_(terms.has_coordinator) {}

void Participant::on_tick(RunTime now) {
    host_.now = now;
    sets_.on_tick();
    regroup_calls_.on_tick();
    ask_for_doings();
    if (std::exchange(host_.is_order_due, false)) {
        if (Order order = sets_.order(); order.sets.size() > 1) host_.driver.tell_coordinator(order);
    }
    if (now >= next_ping_) {
        if (next_ping_ != RunTime{}) engine_.rails().ping_awaited(heartbeats_per_liveness);
        next_ping_ = now + std::max(host_.settings.liveness, least_ping_limit) / heartbeats_per_liveness;
    }
    watch_breakages();
}

void Participant::ask_for_doings() {
    if (const auto question = host_.doings.take_question()) host_.driver.tell_coordinator(*question);
}

void Participant::tell_doing() {
    Doing doing{host_.rank, sets_.flight_record().activity(), sets_.closed()};
    if (!doing.dropped.empty() && !engine_.rails().flush()) doing.dropped.clear();  // until it is asked again
    host_.driver.tell_coordinator(doing);
}

void Participant::watch_breakages() {
    for (Exchange::Breakage& breakage : engine_.rails().take_breakages())
        breakages_.push_back({std::move(breakage), host_.now});
    std::erase_if(breakages_, [&](const Breakage& breakage) {
        const int peer = breakage.what.peer;
        if (host_.departures.contains(peer)) return true;
        if (host_.now - breakage.since < breakage_limit) return false;
        const std::string reason = fmt::format("cannot be reached from rank {}: {}", host_.rank, breakage.what.reason);
        host_.driver.tell_coordinator(Cut{peer});
        // Frames have been dropped, perhaps of operations that this rank thinks done.
        sets_.fail_all({Errc::peer_lost, fmt::format("rank {} {}", peer, reason), {peer}}, peer);
        on_gone({.rank = peer, .reason = reason});
        return true;
    });
}

void Participant::on_message(const Message& message) {
    if (const auto* gone = std::get_if<Gone>(&message)) {
        on_gone(*gone);
    } else if (const auto* failed = std::get_if<Failed>(&message)) {
        sets_.on_failed(*failed);
    } else if (const auto* absent = std::get_if<Absent>(&message)) {
        sets_.on_absent(*absent);
        regroup_calls_.on_absent(*absent);
        ask_for_doings();
    } else if (const auto* inquiry = std::get_if<Inquire>(&message)) {
        sets_.on_inquire(*inquiry);
    } else if (std::holds_alternative<Seek>(message)) {
        tell_doing();
    } else if (const auto* doing = std::get_if<Doing>(&message)) {
        host_.doings.hear(*doing, host_.now);
    } else if (const auto* outcome = std::get_if<Regrouped>(&message)) {
        regroup_calls_.on_regrouped(*outcome);
    } else if (const auto* remind = std::get_if<Remind>(&message)) {
        regroup_calls_.on_remind(*remind);
    } else if (const auto* refusal = std::get_if<Refused>(&message)) {
        on_coordinator_lost(Error(refusal->fault.code, refusal->fault.message, refusal->fault.ranks));
    } else if (const auto* farewell = std::get_if<Farewell>(&message)) {
        sets_.unreceived().on_farewell(*farewell);
        signed_off_ = true;
    }
}

void Participant::on_gone(const Gone& gone) {
    if (gone.rank == host_.rank || !host_.departures.try_emplace(gone.rank, gone).second) return;
    log(gone.left ? LogLevel::debug : LogLevel::info, fmt::format("rank {} {}", gone.rank, gone.reason));
    engine_.rails().peer_gone(gone.rank);
    sets_.on_gone(gone);
}

void Participant::on_coordinator_lost(const Error& error) {
    if (std::exchange(signed_off_, true)) return;
    const Fault fault{error.code(), error.what(), error.ranks()};
    sets_.fail_all(fault);
    regroup_calls_.on_coordinator_lost(fault);
}

void Participant::on_engine_error(const std::exception& error) {
    sets_.fail_all({Errc::system, fmt::format("rank {} cannot go on: {}", host_.rank, error.what()), {host_.rank}});
}

void Participant::abort_all() {
    sets_.abort_all();
    regroup_calls_.abort_all();
}

bool Participant::is_delivered() {
    const bool flushed = engine_.rails().flush();
    watch_breakages();
    return signed_off_ || (flushed && breakages_.empty());
}

RunTime Participant::delivery_limit() const noexcept { return host_.settings.liveness + 2 * breakage_limit; }

void Participant::sign_off(std::string_view exception) {
    constexpr std::size_t longest_exception = 256;
    if (!is_delivered()) {
        sets_.fail_all({Errc::timeout,
                        fmt::format("rank {} could not deliver its data before it left", host_.rank),
                        {host_.rank}});
    }
    if (!exception.empty()) sets_.unreceived().on_exception();
    Exchange& exchange = engine_.rails().first();
    exchange.take_in_all();
    if (!has_coordinator_) signed_off_ = true;
    if (signed_off_) return;
    host_.driver.tell_coordinator(Leave{sets_.final_records(), std::string(exception.substr(0, longest_exception)),
                                        exchange.message_log().arrivals()});
}

}  // namespace tutti::detail
