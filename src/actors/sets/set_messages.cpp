#include "actors/sets/set_messages.hpp"

#include <bit>

#include "actors/sets/set_actor.hpp"
#include "collectives/operations/checks.hpp"

namespace tutti::detail {

bool SetMessages::try_at_once(const Call& call, CallerMark mark, const Signature& first) {
    if (call.kind != Kind::send) {
        if (due_receives_ == 0) return false;
        --due_receives_;
    }
    Messenger& messenger = context_.engine.rails().messenger();
    const View& buffer = call.kind == Kind::send ? call.input : call.output;
    const std::span bytes(static_cast<std::byte*>(const_cast<void*>(buffer.data)), bytes_in(buffer));
    const MessageLabel label = label_of(call, first, mark);
    const bool has_ended = call.kind == Kind::send ? messenger.send_at_once(peer_of(call), label, bytes)
                                                   : messenger.receive_at_once(peer_of(call), label, bytes);
    if (has_ended) log_.append(call, no_sequence, ++context_.calls, &first);
    return has_ended;
}

void SetMessages::assign(const Call& call, Operation& operation, CallerMark mark, const Signature* first) {
    Operation::MessagePart& message = operation.message;
    operation.sequence = no_sequence;
    message.entry = log_.end();
    const Signature& logged = log_.append(call, no_sequence, ++context_.calls, first);
    message.signature.assign(call, 0, logged);
    message.signature.ordinal = logged.ordinal;
    message.receipt = call.more != nullptr ? call.more->receipt : nullptr;
    message.sink = call.more != nullptr ? call.more->sink : nullptr;
    message.lane = nullptr;

    const View& buffer = is_receive(call.kind) ? call.output : call.input;
    message.row_bytes = rows_of(buffer).length * buffer.element_size;
    message.label = label_of(call, message.signature, mark);
    message.peer = peer_of(call);
    message.data = static_cast<std::byte*>(const_cast<void*>(buffer.data));
    message.size = message.sink != nullptr ? max_buffer_bytes : bytes_in(buffer);
    message.takes_less = call.kind != Kind::receive;
    message.is_on_device = buffer.on_device;
    message.keeps = buffer.on_device || message.sink != nullptr;
    message.owner = this;
    message.outcome = MessageEnd::Outcome::pending;
    message.is_peer_on_device = false;
    message.value_type = {};
    if (call.kind != Kind::send_value) return;
    message.value_type = message.signature.value_type;
    message.kept = context_.engine.pool().take(message.size);  // the caller's bytes live only as long as the call
    copy_bytes(message.kept.data(), message.data, message.size);
    message.data = message.kept.data();
}

void SetMessages::start(Operation& operation) try {
    Operation::MessagePart& message = operation.message;
    unfinished_.push_back(message);
    waits_.add(operation);
    if (context_.engine.recorder() != nullptr) set_.on_started(operation, 0);
    if (operation.steps) operation.steps->begin(operation.envelope);
    Messenger& messenger = context_.engine.rails().messenger();
    if (is_receive(message.signature.kind)) {
        messenger.receive(message);
    } else if (!context_.departures.contains(message.peer)) {
        messenger.send(message);
    }
    if (!context_.departures.empty()) check_peers(operation);
} catch (const std::bad_alloc&) {
    throw;  // all sets share the messenger
} catch (const std::exception& error) {
    set_.on_error(operation, error);
}

void SetMessages::on_outcome(MessageEnd& end) noexcept {
    with_outcome_.push(static_cast<Operation::MessagePart&>(end).operation);
    context_.engine.make_ready(*this);
}

[[gnu::flatten, gnu::noinline]] void SetMessages::resume() {
    while (!with_outcome_.empty()) {
        Operation& operation = with_outcome_.pop();
        try {
            conclude(operation);
        } catch (const std::exception& error) {
            set_.on_error(operation, error);
        }
    }
    if (!std::exchange(has_new_departure_, false)) return;
    for (auto next = unfinished_.begin(); !set_.failure() && next != unfinished_.end();) check_peers(next++->operation);
}

void SetMessages::conclude(Operation& operation) {
    Operation::MessagePart& message = operation.message;
    if (message.outcome == MessageEnd::Outcome::mismatch) return set_.on_wrong_message(operation);
    if (message.receipt != nullptr) {
        const std::size_t rows = message.row_bytes > 0 ? message.size / message.row_bytes : 0;
        *message.receipt = {{membership_.rank_of(message.peer), rows}, message.peer};
    }
    if (message.sink != nullptr)
        message.data = static_cast<std::byte*>(message.sink->make_room({&message.size, 1}, message.size));
    if (message.outcome == MessageEnd::Outcome::paired || message.is_on_device) return move_on_lane(operation);
    if (message.sink != nullptr) copy_bytes(message.data, message.kept.data(), message.size);
    set_.on_done(operation);
}

/// To the lane, the bytes are a broadcast from the sender.
[[gnu::noinline]] void SetMessages::move_on_lane(Operation& operation) {
    Operation::MessagePart& message = operation.message;
    operation.envelope = {.set = id_, .sequence = message.number, .step = Envelope::paired};
    operation.arguments = whole_arguments(Collective::broadcast, {nullptr, message.data}, message.size);
    if (message.is_peer_on_device && !operation.steps) {
        operation.steps = set_.devices().move_message(message, nullptr);
        operation.steps->begin(operation.envelope);
    }
    message.lane = &idle_lane(is_receive(message.signature.kind), message.peer);
    message.lane->push(operation);
}

Lane& SetMessages::idle_lane(bool receives, int peer) {
    PeerLanes& lanes = lanes_[{receives, peer}];
    if (!lanes.idle.empty()) {
        Lane& lane = *lanes.idle.back();
        lanes.idle.pop_back();
        return lane;
    }
    lanes.idle.reserve(std::bit_ceil(lanes.pairs.size() + 1));
    Membership two =
        context_.membership_of(receives ? std::vector{peer, context_.rank} : std::vector{context_.rank, peer});
    two.rank = receives ? 1 : 0;
    two.preferences = {.algorithm = paired_algorithm};
    return lanes.pairs.emplace_back(context_.engine, std::move(two), set_).lane;
}

void SetMessages::on_done(Operation& operation) noexcept {
    Operation::MessagePart& message = operation.message;
    message.in_set.unlink();
    message.in_waits.unlink();
    message.kept = {};
    if (is_receive(message.signature.kind))
        due_receives_ = message.signature.ordinal == context_.calls ? most_due_receives : 0;
    if (message.lane != nullptr && !operation.failure)
        lanes_.find({is_receive(message.signature.kind), message.peer})->second.idle.push_back(message.lane);
}

RunTime SetMessages::on_tick() {
    for (auto& [key, lanes] : lanes_) {
        lanes.idle.clear();
        lanes.pairs.remove_if([](const Pair& pair) { return pair.lane.is_idle(); });
    }
    std::erase_if(lanes_, [](const auto& entry) { return entry.second.pairs.empty(); });
    return waits_.on_tick();
}

// Ending early.

bool SetMessages::cancel(Operation& operation) {
    if (operation.message.stage != MessageEnd::Stage::posted) return false;
    end_alone(operation, {Errc::cancelled, set_.title(operation) + " was cancelled"});
    return true;
}

/// Ends a receive that is posted, and leaves the set healthy. Nobody has to look at its error.
void SetMessages::end_alone(Operation& operation, const Fault& fault) {
    operation.failure = Failure::of(fault);
    operation.failure->seen = true;
    operation.failure->is_orderly = true;
    context_.engine.rails().messenger().cancel(operation.message);
    log_.mark_failed(operation.message.entry);
    if (operation.track != 0)
        context_.engine.recorder()->end(std::exchange(operation.track, 0), Details().add("withdrawn", 1));
    set_.on_done(operation);
}

void SetMessages::on_leaving(bool spares_recent) {
    const std::uint64_t earlier_end = std::exchange(end_at_leaving_, log_.end());
    for (auto next = unfinished_.begin(); next != unfinished_.end();) {
        Operation& operation = next++->operation;
        if (spares_recent && operation.message.entry >= earlier_end) continue;
        if (operation.waits_forever() && operation.message.stage == MessageEnd::Stage::posted)
            end_alone(operation,
                      {Errc::closed, set_.title(operation) + " was still waiting when this rank left the job"});
    }
}

Queue<Operation> SetMessages::cut() noexcept {
    for (auto& [key, lanes] : lanes_) {
        for (Pair& pair : lanes.pairs) pair.lane.cut(0);
    }
    while (!with_outcome_.empty()) with_outcome_.pop();
    Queue<Operation> cut_off;
    while (!unfinished_.empty()) {
        Operation::MessagePart& message = unfinished_.front();
        unfinished_.pop_front();
        message.in_waits.unlink();
        context_.engine.rails().messenger().cancel(message);
        log_.mark_failed(message.entry);
        cut_off.push(message.operation);
    }
    return cut_off;
}

/// A receive from any rank needs no member in particular, but one that has ended badly may have owed it a message.
void SetMessages::on_gone(const Gone& gone) noexcept {
    const bool was_last = ++departed_ == membership_.size() - 1;
    if (!missed_by_any_ && (was_last || !gone.left || gone.had_exception)) missed_by_any_ = gone.rank;
    if (unfinished_.empty()) return;
    has_new_departure_ = true;  // operations that the rank's last frames have completed get their turn first
    context_.engine.make_ready(*this);
}

[[gnu::cold, gnu::noinline]] void SetMessages::check_peers(Operation& operation) {
    const Gone* const gone = missing_peer(operation);
    if (gone == nullptr) return;
    // A receive that only listens must not spoil the end of a job in which its peers happen to leave first.
    const bool left_in_order = gone->left && !gone->had_exception;
    if (left_in_order && operation.waits_forever() && operation.message.stage == MessageEnd::Stage::posted)
        return end_alone(operation, set_.lack_of(operation, gone->rank));
    set_.fail_for_lack_of(operation, gone->rank);
}

const Gone* SetMessages::missing_peer(const Operation& operation) const {
    const Operation::MessagePart& message = operation.message;
    const auto found =
        context_.departures.find(message.peer == any_peer ? missed_by_any_.value_or(any_peer) : message.peer);
    if (found == context_.departures.end()) return nullptr;
    const bool needs_peer = message.outcome == MessageEnd::Outcome::pending ||
                            (message.outcome == MessageEnd::Outcome::paired && !found->second.left);
    return needs_peer ? &found->second : nullptr;
}

}  // namespace tutti::detail
