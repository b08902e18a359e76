#include "actors/sets/set_actor.hpp"

#include <algorithm>

#include "base/log.hpp"
#include "base/text.hpp"
#include "collectives/operations/prepare.hpp"

namespace tutti::detail {

SetActor::SetActor(RankContext& context, SetId id, std::shared_ptr<const Membership> membership)
    : context_(context), id_(id), membership_(std::move(membership)) {
    for (const auto& [rank, gone] : context.departures) on_gone(gone);
}

// The healthy path.

void SetActor::submit(const Call& call, Operation& operation) {
    operation.set = this;
    PreparedCall* const prepared = context_.prepared.find(call, number_);
    if (prepared == nullptr || !is_unhindered(call, *prepared)) return submit_new(call, operation);
    if (is_message(call.kind)) return repeat_message(call, operation, *prepared);
    repeat_collective(call, operation, *prepared);
}

[[gnu::flatten, gnu::noinline]] void SetActor::submit_new(const Call& call, Operation& operation,
                                                          gpu::DeviceCall* on_device) {
    operation.set = this;
    try {
        operation.steps = prepare(call, *membership_, context_.engine.pool(), operation.arguments);
        operation.waits_for_earlier = context_.engine.has_operations() && check_beside_others(call, operation);
        if (on_device != nullptr || membership_->is_mixed()) [[unlikely]]
            offer_to_devices(call, operation, on_device);
    } catch (const std::exception& error) {
        refuse_call(call, error);
    }
    if (!failure_ && on_device == nullptr) note_for_repeats(call, operation);
    if (is_message(call.kind)) [[unlikely]]
        return submit_message(call, operation, nullptr);
    if (failure_ && refuses_collectives()) [[unlikely]]
        return fail_at_once(call, operation);
    Lane& lane = collectives_.assign(call, operation, mark_, is_idle());
    // Nothing throws after this until the lane has it, where `halt` finds it.
    count_in(call, operation, on_device == nullptr);
    lane.push(operation);
    if (operation.steps) [[unlikely]]
        operation.steps->begin(operation.envelope);
}

[[gnu::flatten, gnu::noinline]] void SetActor::submit_message(const Call& call, Operation& operation,
                                                              const Signature* first) {
    if (failure_) return fail_at_once(call, operation);
    messages_.assign(call, operation, mark_, first);
    count_in(call, operation);
    messages_.start(operation);
}

/// A call that a trace must show, or that devices may take over, is never prepared. Planning needs an idle lane.
void SetActor::note_for_repeats(const Call& call, const Operation& operation) {
    if (context_.engine.recorder() != nullptr) return;
    if (!is_message(call.kind) && ((membership_->is_mixed() && operation.steps) || has_unfinished_collectives()))
        return;
    if (context_.prepared.count(call, number_)) [[unlikely]]
        if_memory_allows([&] { prepare_for_repeats(call, operation); });
}

[[gnu::noinline]] void SetActor::prepare_for_repeats(const Call& call, const Operation& operation) {
    PreparedCall& prepared = context_.prepared.room_for(call, number_);
    if (is_message(call.kind)) return prepared.assign(call, membership_->rank);
    if (collectives_.lanes().empty()) return;
    Executor& executor = collectives_.lanes().front()->executor();
    prepared.assign(call, membership_->rank, executor.segmentation_of(operation.arguments));
}

bool SetActor::is_unhindered(const Call& call, const PreparedCall& prepared) noexcept {
    if (failure_) return false;
    if (!context_.engine.has_operations()) return true;
    return (is_message(call.kind) || !has_unfinished_collectives()) &&
           context_.buffers.are_free(prepared.read_in(call), prepared.written_in(call));
}

[[gnu::flatten, gnu::noinline]] void SetActor::repeat_message(const Call& call, Operation& operation,
                                                              const PreparedCall& prepared) {
    if (messages_.try_at_once(call, mark_, prepared.signature))
        return operation.finished.store(true, std::memory_order_relaxed);
    if (context_.engine.has_operations()) check_beside_others(call, operation);
    operation.waits_for_earlier = false;
    submit_message(call, operation, &prepared.signature);
}

/// Nothing needs to know of an operation that ends within its call, so it is counted in only if it has to wait.
void SetActor::repeat_collective(const Call& call, Operation& operation, PreparedCall& prepared) {
    Lane& lane = collectives_.assign(call, operation, mark_, true, &prepared.signature);
    Executor& executor = lane.executor();
    if (!executor.make_room_for(prepared.plan)) [[unlikely]] {
        count_in_repeat(call, operation, prepared);
        return lane.push(operation);  // which fails this set alone, if memory is still short
    }
    const SegmentRun::Buffers buffers{call.input.data, call.output.data, prepared.arguments.reduction};
    if (executor.try_at_once(buffers, operation.envelope, prepared.plan))
        return operation.finished.store(true, std::memory_order_relaxed);
    count_in_repeat(call, operation, prepared);
    lane.go_on(operation);
}

[[gnu::flatten, gnu::noinline]] void SetActor::count_in_repeat(const Call& call, Operation& operation,
                                                               PreparedCall& prepared) {
    operation.arguments = prepared.arguments_for(call);
    if (context_.engine.has_operations()) check_beside_others(call, operation);
    operation.waits_for_earlier = false;
    count_in(call, operation);
    operation.prepared = &prepared;
    ++prepared.users;
}

/// A device operation says itself when it needs the progress thread.
void SetActor::count_in(const Call& call, Operation& operation, bool moves_on_host) {
    if (context_.engine.has_operations()) {
        context_.buffers.add(operation);
    } else {
        context_.buffers.add_alone(call, operation);
    }
    operation.bytes = std::max(bytes_in(call.input), bytes_in(call.output));
    if (call.more != nullptr) operation.take_note_of(*call.more);
    if (!moves_on_host && context_.engine.recorder() == nullptr) operation.bytes = 0;
    operation.timeout = context_.timeout_of(call);
    ++unfinished_;
    context_.ticks.make_due(ticks_);
    context_.engine.on_begun(operation.bytes);
}

gpu::SetBackend& SetActor::devices() {
    if (!devices_) devices_ = context_.devices->open_set(*membership_);
    return *devices_;
}

[[gnu::noinline]] void SetActor::offer_to_devices(const Call& call, Operation& operation, gpu::DeviceCall* on_device) {
    if (!is_message(call.kind)) {
        devices().take_over(
            {call, on_device, operation.arguments, collectives_.next_lane(), operation.waits_for_earlier},
            operation.steps);
    } else if (on_device != nullptr) {
        operation.steps = devices().move_message(operation.message, on_device);
    }
}

/// Nothing tells which operation a communicator's error is about, so it is laid to the oldest.
void SetActor::check_devices() {
    const Operation* oldest = messages_.oldest();
    for (const auto& lane : collectives_.lanes()) {
        if (!lane->is_idle() && is_oldest(lane->first())) oldest = &lane->first();
    }
    const std::exception_ptr found = oldest != nullptr ? devices_->error() : nullptr;
    try {
        if (found) std::rethrow_exception(found);
    } catch (const std::exception& error) {
        fail(fault_for(error, title(*oldest)));
    }
    drain();
}

/// Refuses a buffer that is in use, and says whether the call must wait for the set's earlier collectives.
[[gnu::noinline]] bool SetActor::check_beside_others(const Call& call, Operation& operation) {
    if (failure_ && (is_message(call.kind) || refuses_collectives())) return false;
    return context_.buffers.check(call, operation) || call.kind == Kind::barrier;
}

[[gnu::cold, gnu::noinline]] void SetActor::on_started(Operation& operation, std::size_t lane) {
    if (operation.track == 0)
        operation.track = trace_.on_started(signature_of(operation), operation.sequence, lane, operation.bytes);
}

void SetActor::on_done(Operation& operation) {
    finish(operation);
    if (collectives_.lanes().size() > 1) collectives_.start_held();
}

[[gnu::always_inline]] inline void SetActor::finish(Operation& operation) noexcept {
    --unfinished_;
    if (operation.is_message()) [[unlikely]]
        on_message_done(operation);
    if (operation.track != 0) [[unlikely]]
        context_.end_track(operation.track, operation.failure.get());
    operation.steps.reset();
    if (operation.prepared != nullptr) --std::exchange(operation.prepared, nullptr)->users;
    context_.buffers.remove(operation);
    context_.engine.on_ended(operation.bytes);
    if (!operation.followers.empty()) [[unlikely]]
        finish_followers(operation);
    context_.driver.finish(operation);
}

[[gnu::noinline]] void SetActor::on_message_done(Operation& operation) noexcept {
    messages_.on_done(operation);
    if (operation.waits_forever()) context_.ticks.make_due(ticks_);  // the set may have left the schedule
    if (operation.track != 0 && !operation.failure && is_receive(operation.message.signature.kind))
        trace_.on_received(std::exchange(operation.track, 0), operation.message.peer, operation.message.size);
}

[[gnu::noinline]] void SetActor::finish_followers(Operation& operation) noexcept {
    while (!operation.followers.empty()) {
        Completion& follower = operation.followers.pop();
        follower.failure = operation.failure;
        context_.driver.finish(follower);
    }
}

/// Receives that only listen need none. Failed operations do, until they have drained.
bool SetActor::needs_ticks() const noexcept {
    if (is_idle()) return false;
    return failure_ || has_unfinished_collectives() || messages_.needs_ticks();
}

void SetActor::on_tick() {
    if (devices_) check_devices();
    RunTime of_collectives = is_idle() ? RunTime::max() : waits_.on_tick();
    if (devices_) of_collectives = context_.now;
    const RunTime of_messages = messages_.on_tick();
    if (needs_ticks()) context_.ticks.keep_watching(ticks_, std::min(of_collectives, of_messages));
}

// Reports.

void SetActor::add_to(FlightRecord& record) {
    record.add(collectives_.history(), messages_.log(), membership_->members);
    for (const auto& [sequence, ordinal] : collectives_.reconfigurations()) record.mark_unfinished(ordinal);
    const auto mark = [&](const Operation& operation) { record.mark_unfinished(signature_of(operation).ordinal); };
    for (const auto& lane : collectives_.lanes()) lane->operations().for_each(mark);
    messages_.for_each(mark);
}

void SetActor::add_to(Activity& activity) {
    const History& history = collectives_.history();
    const std::span<const int> members = membership_->members;
    activity.note_latest(history, messages_.log(), members);
    const auto note_unfinished = [&](std::uint64_t sequence) {
        if (sequence >= history.begin() && sequence < history.end())
            activity.note_unfinished({&history[sequence], static_cast<std::int64_t>(sequence), members});
    };
    note_unfinished(collectives_.first_unfinished());
    if (!collectives_.reconfigurations().empty()) note_unfinished(collectives_.reconfigurations().begin()->first);
    if (const Operation* const message = messages_.oldest())
        activity.note_unfinished({&signature_of(*message), signature_of(*message).number, members});
}

void SetActor::add_to(CallOrder& order) const {
    constexpr std::size_t most_of_each_lane = 4;
    if (!membership_->has_gpus) return;
    SetOrder& own = order.sets.emplace_back(SetOrder{.set = id_, .begun = collectives_.history().end()});
    if (!devices_) return;
    for (const auto& lane : collectives_.lanes()) {
        const std::size_t limit = own.calls.size() + most_of_each_lane;
        lane->operations().find([&](const Operation& operation) {
            if (const auto position = devices_->position_of(operation.steps.get()))
                own.calls.push_back(
                    {position->number, operation.sequence, position->has_high_priority, title(operation)});
            return own.calls.size() == limit;
        });
    }
    if (!own.calls.empty()) own.members = membership_->members;
}

std::string SetActor::title(const Operation& operation) const {
    const Signature& call = signature_of(operation);
    return call.title(operation.is_message() ? call.number : static_cast<std::int64_t>(operation.sequence),
                      membership_->members);
}

// Failures.

/// The text of `error` follows "rank 3 ", unless it is the standard library's.
Fault SetActor::fault_for(const std::exception& error, std::string_view title) const {
    Fault fault{Errc::system, {}, {context_.rank}};
    if (dynamic_cast<const std::bad_alloc*>(&error) != nullptr) {
        fault.message = fmt::format("{}: rank {} is out of memory", title, context_.rank);
        return fault;
    }
    std::string_view lead = "failed: ";
    if (dynamic_cast<const BadArgument*>(&error) != nullptr) {
        fault.code = Errc::invalid_argument;
        lead = {};
    } else if (const auto* own = dynamic_cast<const Error*>(&error)) {
        fault.code = own->code();
        if (!own->ranks().empty()) fault.ranks = own->ranks();
        lead = {};
    }
    fault.message = fmt::format("{}: rank {} {}{}", title, context_.rank, lead, error.what());
    return fault;
}

[[gnu::cold, gnu::noinline]] void SetActor::refuse_call(const Call& call, const std::exception& error) {
    Signature signature;
    signature.assign(call, 0);
    const std::int64_t number =
        is_message(call.kind) ? call.tag : static_cast<std::int64_t>(collectives_.history().end());
    const Fault fault = fault_for(error, signature.title(number, membership_->members));
    if (context_.engine.recorder() != nullptr)
        trace_.on_refused(signature, collectives_.history().end(), fault.message);
    fail(fault);
}

[[gnu::cold, gnu::noinline]] void SetActor::fail_at_once(const Call& call, Operation& operation) {
    operation.steps.reset();
    operation.failure = failure_;
    operation.finished = true;
    Signature& noted = messages_.log().append(call, no_sequence, ++context_.calls);
    noted.has_failed = true;
    if (!is_message(call.kind)) noted.number = static_cast<std::int64_t>(collectives_.history().end());
}

[[gnu::cold, gnu::noinline]] void SetActor::on_error(const Operation& operation, const std::exception& error) {
    fail_at(operation, fault_for(error, title(operation)));
}

[[gnu::cold, gnu::noinline]] void SetActor::on_transfer_error(Lane& lane, const TransferError& error) {
    const Operation& operation = lane.first();
    if (operation.is_message() && error.cause == TransferError::Cause::gone)
        return fail_for_lack_of(operation, error.peer);
    if (operation.is_message()) return on_error(operation, Error(Errc::system, "got more bytes than were announced"));
    // A member that finished this call and left, without sending what this rank expects, made a different call.
    if (error.cause == TransferError::Cause::gone &&
        begun_by(context_.departures.at(error.peer)).value_or(0) <= operation.sequence) {
        return fail_for_lack_of(operation, error.peer);
    }
    const std::uint64_t difference = error.digest - operation.envelope.digest;
    if (error.cause == TransferError::Cause::mismatch && difference != 0 && CallerMark::explains(difference))
        return on_other_caller(operation, error.peer);
    on_mismatch(lane, error);
}

[[gnu::cold, gnu::noinline]] void SetActor::on_wrong_message(const Operation& receive) {
    const Operation::MessagePart& message = receive.message;
    std::uint64_t difference = message.senders_digest - message.label.digest;
    if (CallerMark::allows(difference)) difference = 0;
    if (difference != 0 && CallerMark::explains(difference)) return on_other_caller(receive, message.peer);
    const std::string sender = message.signature.root == any_rank ? fmt::format(", from rank {}", message.peer) : "";
    const std::string explanation =
        message.signature.explain_message(message.signature.digest() + difference, message.size,
                                          context_.engine.rails().messenger().value_types_from(message.peer));
    fail({Errc::mismatch,
          fmt::format("{}: on rank {} {}{}", title(receive), context_.rank, explanation, sender),
          {message.peer}});
}

void SetActor::on_other_caller(const Operation& operation, int peer) {
    const std::string_view remedy = operation.is_message() ? "a tag" : "a duplicate() of the set";
    fail_at(
        operation,
        {Errc::mismatch,
         fmt::format("{}: tasks or threads that run side by side called this set, or made it, in one order on rank {} "
                     "and in another on rank {}; give each {} of its own, and make their sets before they start",
                     title(operation), std::min(context_.rank, peer), std::max(context_.rank, peer), remedy),
         {std::min(context_.rank, peer), std::max(context_.rank, peer)}});
}

void SetActor::on_mismatch(Lane& lane, const TransferError& error) {
    const Operation& operation = lane.first();
    const std::uint64_t sent = error.digest - operation.envelope.digest;
    if (error.cause == TransferError::Cause::mismatch && operation.arguments.compares_lengths() &&
        sent < plausible_count) {
        const std::string difference = explain_length(operation.arguments, *membership_, error.peer, sent);
        return fail_at(operation, {Errc::mismatch, fmt::format("{}: {}", title(operation), difference), {error.peer}});
    }
    context_.ticks.make_due(ticks_);
    waits_.on_mismatch(lane, error.peer);
}

void SetActor::on_gone(const Gone& gone) {
    if (membership_->rank_of(gone.rank) < 0) return;
    if (const auto begun = begun_by(gone); begun && *begun < first_doomed_.sequence)
        first_doomed_ = {*begun, gone.rank};
    if (!is_idle()) context_.ticks.make_due(ticks_);
    messages_.on_gone(gone);
    drain();
}

/// How many collectives the others can count on it for. Unknown if it left without a word on this set.
std::optional<std::uint64_t> SetActor::begun_by(const Gone& gone) const noexcept {
    if (!gone.left) return 0;
    const auto found = std::ranges::lower_bound(gone.begun, id_, {}, &std::pair<SetId, std::uint64_t>::first);
    return found != gone.begun.end() && found->first == id_ ? std::optional(found->second) : std::nullopt;
}

Fault SetActor::lack_of(const Operation& operation, int rank) const {
    const std::string& reason = context_.departures.at(rank).reason;
    return {Errc::peer_lost, fmt::format("{} needs rank {}, which {}", title(operation), rank, reason), {rank}};
}

void SetActor::abort(const Operation& operation) {
    fail_as_seen(
        {Errc::aborted,
         fmt::format("{} was aborted by rank {}, where an exception, a cancellation or a destroyed task gave it up",
                     title(operation), context_.rank),
         {context_.rank}});
}

void SetActor::abort() {
    for (const auto& lane : collectives_.lanes()) {
        if (!lane->is_idle()) abort(lane->first());
    }
    if (const Operation* const message = messages_.oldest()) abort(*message);
}

void SetActor::fail(const Fault& fault) { announce(first_unfinished_call(), fault); }

std::uint64_t SetActor::first_unfinished_call() const noexcept {
    const auto& reconfigurations = collectives_.reconfigurations();
    const std::uint64_t first_reconfiguration =
        reconfigurations.empty() ? no_sequence : reconfigurations.begin()->first;
    return std::min(collectives_.first_unfinished(), first_reconfiguration);
}

void SetActor::fail_as_seen(const Fault& fault) {
    const bool is_first_failure = failure_ == nullptr;
    fail(fault);
    if (is_first_failure) failure_->seen = true;
}

void SetActor::fail_at(const Operation& operation, const Fault& fault) {
    if (operation.is_message()) return fail(fault);
    announce(operation.sequence, fault);
}

void SetActor::announce(std::uint64_t horizon, const Fault& fault) {
    if (horizon >= horizon_) return;
    context_.driver.tell_coordinator(SetFailed{id_, membership_->members, horizon, fault});
    fail_from(horizon, fault);
}

void SetActor::on_failed(const SetFailed& failed) {
    if (failed.horizon < horizon_) fail_from(failed.horizon, failed.fault);
}

/// Collectives before `horizon` go on: the member where the error arose has done its part in them. So an error never
/// overtakes a collective that has succeeded elsewhere.
void SetActor::fail_from(std::uint64_t horizon, const Fault& fault) {
    if (!failure_) {
        failure_ = Failure::of(fault);
        if (is_logged(LogLevel::info)) log(LogLevel::info, "a set has failed: " + fault.message);
    }
    if (fault.code == Errc::aborted) waits_.on_aborted(fault);
    cut_from(horizon);
    drain();
    context_.engine.rails().refuse(id_, static_cast<std::uint32_t>(horizon), membership_->members);
    failure_waits_.on_failed();
}

void SetActor::halt(const Fault& fault, const std::shared_ptr<Failure>& failure) noexcept {
    if (const std::uint64_t horizon = first_unfinished_call(); horizon < horizon_)
        if_memory_allows(
            [&] { context_.driver.tell_coordinator(SetFailed{id_, membership_->members, horizon, fault}); });
    if (!failure_) failure_ = failure;
    cut_from(0);
    end_drained();
    failure_waits_.on_failed();
}

void SetActor::cut_from(std::uint64_t horizon) noexcept {
    horizon_ = horizon;
    context_.ticks.make_due(ticks_);
    History& history = collectives_.history();
    for (std::uint64_t at = std::max(horizon, collectives_.first_unfinished()); at < history.end(); ++at)
        history.mark_failed(at);
    const auto let_drain = [&](Queue<Operation> failed) {
        while (!failed.empty()) {
            Operation& operation = failed.pop();
            operation.failure = failure_;
            draining_.add(operation);
        }
    };
    for (const auto& lane : collectives_.lanes()) let_drain(lane->cut(horizon));
    let_drain(messages_.cut());
}

void SetActor::drain() {
    if (end_drained()) collectives_.start_held();
}

/// Ends the failed operations that nothing touches any more. A communicator is aborted once no collective that can
/// still succeed needs it.
bool SetActor::end_drained() noexcept {
    if (devices_) {
        const std::uint64_t end = collectives_.history().end();
        const bool are_collectives_over =
            collectives_.first_unfinished() == end && end >= std::min(horizon_, first_doomed_.sequence);
        devices_->abort(are_collectives_over, failure_ != nullptr);
    }
    Queue<Operation> drained = draining_.take_drained(membership_->members);
    if (drained.empty()) return false;
    while (!drained.empty()) finish(drained.pop());
    return true;
}

}  // namespace tutti::detail
