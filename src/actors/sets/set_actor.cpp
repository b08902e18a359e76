#include "actors/sets/set_actor.hpp"

#include <algorithm>

#include "base/log.hpp"
#include "base/text.hpp"
#include "collectives/operations/prepare.hpp"

namespace tutti::detail {

namespace {

constexpr std::size_t idle_channels_kept = 64;

/// Members that made the set with different options disagree on its first call.
std::uint64_t seed_of(SetId id, const Membership& membership) noexcept {
    const Preferences& chosen = membership.preferences;
    for (const int choice : std::initializer_list<int>{membership.lanes, chosen.hierarchical ? *chosen.hierarchical : 2,
                                                       chosen.reproducible, chosen.rounds_on_each_host})
        id = mix(id, static_cast<std::uint64_t>(choice));
    return id;
}

}  // namespace

SetActor::SetActor(RankContext& context, SetId id, std::shared_ptr<const Membership> membership)
    : context_(context), id_(id), membership_(std::move(membership)), history_(seed_of(id, *membership_)) {
    for (const auto& [rank, gone] : context.departures) on_gone(gone);
}

// The healthy path.

void SetActor::submit(const Call& call, Operation& operation) {
    try {
        operation.procedure = prepare(call, *membership_, context_.engine.pool(), operation.arguments);
        if (membership_->has_gpus || gpu::has_device_buffers(call)) [[unlikely]]
            operation.device_operation = device_operation_for(call, operation);
    } catch (const std::exception& error) {
        refuse_call(call, error);
    }
    if (failure_ && (is_message(call.kind) || refuses_collectives())) [[unlikely]]
        return fail_at_once(call, operation);
    Lane& lane = is_message(call.kind) ? message_lane(call, operation) : collective_lane(call, operation);
    operation.set = this;
    operation.bytes = std::max(bytes_in(call.input), bytes_in(call.output));
    if (call.more != nullptr) {
        for (const View& input : call.more->inputs) operation.bytes += bytes_in(input);
    }
    operation.timeout = context_.timeout_of(call);
    next_deadline_ = {};
    if (unfinished_++ > 0) warn_of_shared_buffer(operation);
    context_.driver.on_begun(operation);
    lane.push(operation);
    if (operation.device_operation) [[unlikely]]
        operation.device_operation->begin(operation.envelope, operation);
}

[[gnu::noinline]] std::unique_ptr<gpu::DeviceOperation> SetActor::device_operation_for(const Call& call,
                                                                                       Operation& operation) {
    if (!dispatch_) dispatch_.emplace(context_.device_context, *membership_);
    return dispatch_->device_operation_for(call, operation.arguments, operation.procedure,
                                           is_message(call.kind) ? 0 : next_lane_);
}

[[gnu::noinline]] void SetActor::add_lane() {
    lanes_.push_back(
        std::make_unique<Lane>(context_.engine, *membership_, next_lane_, static_cast<Lane::Listener&>(*this)));
}

Lane& SetActor::next_lane() {
    if (next_lane_ == std::ssize(lanes_)) [[unlikely]]
        add_lane();
    return *lanes_[std::exchange(next_lane_, next_lane_ + 1 == membership_->lanes ? 0 : next_lane_ + 1)];
}

Lane& SetActor::collective_lane(const Call& call, Operation& operation) {
    operation.sequence = history_.end();
    const std::uint64_t digest = history_.append(call, first_unfinished(), ++context_.calls).digest();
    operation.envelope = {id_, digest + mark_.word(), static_cast<std::uint32_t>(operation.sequence)};
    return next_lane();
}

std::uint64_t SetActor::begin_reconfiguration(const Call& call) {
    const std::uint64_t sequence = history_.end();
    reconfigurations_.emplace(sequence, history_.append(call, first_unfinished(), ++context_.calls).ordinal);
    next_lane();
    return sequence;
}

void SetActor::end_reconfiguration(std::uint64_t sequence, bool has_failed) {
    reconfigurations_.erase(sequence);
    history_.mark_failed(sequence, has_failed);
}

[[gnu::noinline]] Lane& SetActor::message_lane(const Call& call, Operation& operation) {
    operation.sequence = never;  // beyond every horizon
    operation.message.assign(call, 0);
    operation.entry = messages_.end();
    operation.message.ordinal = messages_.append(call, never, ++context_.calls).ordinal;
    operation.envelope = {id_, operation.message.digest() + mark_.word(), static_cast<std::uint32_t>(call.tag),
                          Envelope::tagged};

    const std::tuple key{call.kind, call.root, call.tag};
    if (const auto found = channels_.find(key); found != channels_.end()) return found->second.lane;
    if (channels_.size() >= channel_limit_) {
        std::erase_if(channels_, [](const auto& entry) { return entry.second.lane.is_idle(); });
        channel_limit_ = 2 * channels_.size() + idle_channels_kept;
    }
    Membership pair = context_.membership_of({world_rank(), membership_->members[call.root]});
    if (call.kind == Kind::receive) std::ranges::reverse(pair.members);
    pair.rank = call.kind == Kind::send ? 0 : 1;
    pair.preferences = {.algorithm = "binomial"};
    return channels_.try_emplace(key, context_.engine, std::move(pair), static_cast<Lane::Listener&>(*this))
        .first->second.lane;
}

void SetActor::on_done(Operation& operation) {
    --unfinished_;
    if (operation.track != 0) [[unlikely]]
        trace_end(operation);
    operation.procedure.reset();
    operation.device_operation.reset();
    context_.driver.on_ended(operation);
    if (lanes_.size() > 1) release_barrier();
}

[[gnu::noinline]] void SetActor::release_barrier() {
    for (const auto& lane : lanes_) lane->release_barrier();
}

std::uint64_t SetActor::first_unfinished() const noexcept {
    std::uint64_t first = history_.end();
    if (unfinished_ == 0) return first;
    for (const auto& lane : lanes_) {
        if (!lane->is_idle()) first = std::min(first, lane->first().sequence);
    }
    return first;
}

void SetActor::add_to(FlightRecord& record) {
    record.add(history_, messages_, membership_->members);
    for (const auto& [sequence, ordinal] : reconfigurations_) record.mark_unfinished(ordinal);
    for_each_lane([&](Lane& lane) {
        lane.operations().for_each([&](const Operation& operation) {
            record.mark_unfinished(
                (operation.sequence == never ? operation.message : history_[operation.sequence]).ordinal);
        });
    });
}

// Failures.

/// The text of `error` follows "rank 3 ", unless it is the standard library's.
Fault SetActor::fault_for(const std::exception& error, std::string_view title) const {
    Fault fault{Errc::system, {}, {world_rank()}};
    std::string_view lead = dynamic_cast<const std::bad_alloc*>(&error) != nullptr ? "is out of memory: " : "failed: ";
    if (dynamic_cast<const BadArgument*>(&error) != nullptr) {
        fault.code = Errc::invalid_argument;
        lead = {};
    } else if (const auto* own = dynamic_cast<const Error*>(&error)) {
        fault.code = own->code();
        if (!own->ranks().empty()) fault.ranks = own->ranks();
        lead = {};
    }
    fault.message = fmt::format("{}: rank {} {}{}", title, world_rank(), lead, error.what());
    return fault;
}

[[gnu::cold, gnu::noinline]] void SetActor::refuse_call(const Call& call, const std::exception& error) {
    Signature signature;
    signature.assign(call, 0);
    const std::int64_t number = is_message(call.kind) ? call.tag : static_cast<std::int64_t>(history_.end());
    const Fault fault = fault_for(error, signature.title(number, membership_->members));
    if (context_.engine.recorder() != nullptr) trace_refusal(signature, fault);
    fail(fault);
}

[[gnu::cold, gnu::noinline]] void SetActor::fail_at_once(const Call& call, Operation& operation) {
    operation.procedure.reset();
    operation.device_operation.reset();
    operation.failure = failure_;
    operation.finished = true;
    Signature& noted = messages_.append(call, never, ++context_.calls);
    noted.has_failed = true;
    if (!is_message(call.kind)) noted.number = static_cast<std::int64_t>(history_.end());
}

[[gnu::cold, gnu::noinline]] void SetActor::on_error(Lane& lane, const std::exception& error) {
    fail_at(lane.first(), fault_for(error, title(lane.first())));
}

[[gnu::cold, gnu::noinline]] void SetActor::on_transfer_error(Lane& lane, const TransferError& error) {
    const Operation& operation = lane.first();
    // A member that finished this call and left, without sending what this rank expects, made a different call.
    if (error.cause == TransferError::Cause::gone &&
        begun_by(context_.departures.at(error.peer)).value_or(0) <= operation.sequence) {
        return fail_for_lack_of(operation, error.peer);
    }
    const std::uint64_t difference = error.digest - operation.envelope.digest;
    if (error.cause == TransferError::Cause::mismatch && difference != 0 && CallerMark::explains(difference))
        return on_other_caller(operation, error.peer);
    if (operation.sequence != never) return on_mismatch(lane, error);
    fail({Errc::mismatch,
          fmt::format("{}: on rank {} {}", title(operation), world_rank(),
                      operation.message.explain_message(operation.message.digest() + difference)),
          {error.peer}});
}

void SetActor::on_other_caller(const Operation& operation, int peer) {
    const std::string_view remedy = operation.sequence == never ? "a tag" : "a duplicate() of the set";
    fail_at(
        operation,
        {Errc::mismatch,
         fmt::format("{}: tasks or threads that run side by side called this set, or made it, in one order on rank {} "
                     "and in another on rank {}; give each {} of its own, and make their sets before they start",
                     title(operation), std::min(world_rank(), peer), std::max(world_rank(), peer), remedy),
         {std::min(world_rank(), peer), std::max(world_rank(), peer)}});
}

void SetActor::on_mismatch(Lane& lane, const TransferError& error) {
    const Operation& operation = lane.first();
    const std::uint64_t sent = error.digest - operation.envelope.digest;
    if (error.cause == TransferError::Cause::mismatch && operation.arguments.collective == Collective::alltoall &&
        sent < plausible_count) {
        const std::size_t expected = operation.arguments.output.blocks.count(membership_->rank_of(error.peer));
        return fail_at(operation,
                       {Errc::mismatch,
                        fmt::format("{}: the splits of rank {} send {} elements to rank {}, whose counts expect {}",
                                    title(operation), error.peer, sent, world_rank(), expected),
                        {error.peer}});
    }
    Lane::Stall& stall = stall_of(lane);
    if (stall.mismatching_peer) return;
    stall.mismatching_peer = error.peer;
    stall.mismatch_since = context_.now;
    stall.next_inquiry = {};
    watch_members(lane);
}

void SetActor::on_gone(const Gone& gone) {
    if (membership_->rank_of(gone.rank) < 0) return;
    if (const auto begun = begun_by(gone); begun && *begun < first_doomed_.sequence)
        first_doomed_ = {*begun, gone.rank};
    drain();
}

/// How many collectives the others can count on it for. Unknown if it left without a word on this set.
std::optional<std::uint64_t> SetActor::begun_by(const Gone& gone) const noexcept {
    if (!gone.left) return 0;
    const auto found = std::ranges::find(gone.begun, id_, &std::pair<SetId, std::uint64_t>::first);
    return found != gone.begun.end() ? std::optional(found->second) : std::nullopt;
}

void SetActor::fail_for_lack_of(const Operation& operation, int rank) {
    const std::string& reason = context_.departures.at(rank).reason;
    fail_at(operation,
            {Errc::peer_lost, fmt::format("{} needs rank {}, which {}", title(operation), rank, reason), {rank}});
}

void SetActor::abort(const Operation& operation) {
    fail_knowingly(
        {Errc::aborted,
         fmt::format("{} was aborted by rank {}, where an exception, a cancellation or a destroyed task gave it up",
                     title(operation), world_rank()),
         {world_rank()}});
}

void SetActor::abort() {
    for_each_lane([&](Lane& lane) {
        if (!lane.is_idle()) abort(lane.first());
    });
}

void SetActor::fail(const Fault& fault) {
    announce(std::min(first_unfinished(), reconfigurations_.empty() ? never : reconfigurations_.begin()->first), fault);
}

void SetActor::fail_knowingly(const Fault& fault) {
    const bool is_first_failure = failure_ == nullptr;
    fail(fault);
    if (is_first_failure) failure_->seen = true;
}

/// The collectives before `operation` go on, as they would have ended before it began if there were one lane.
void SetActor::fail_at(const Operation& operation, const Fault& fault) {
    if (operation.sequence == never) return fail(fault);
    announce(operation.sequence, fault);
}

void SetActor::announce(std::uint64_t horizon, const Fault& fault) {
    if (horizon >= horizon_) return;
    context_.driver.tell_coordinator(Failed{id_, membership_->members, horizon, fault});
    fail_from(horizon, fault);
}

void SetActor::on_failed(const Failed& failed) {
    if (failed.horizon < horizon_) fail_from(failed.horizon, failed.fault);
}

/// Collectives before `horizon` go on: the member where the error arose has done its part in them. So an error never
/// overtakes a collective that has succeeded elsewhere.
void SetActor::fail_from(std::uint64_t horizon, const Fault& fault) {
    if (!failure_) {
        failure_ = Failure::of(Error(fault.code, fault.message, fault.ranks));
        if (is_logged(LogLevel::info)) log(LogLevel::info, "a set has failed: " + fault.message);
    }
    if (fault.code == Errc::aborted) abort_ = fault;
    horizon_ = horizon;
    for (std::uint64_t at = std::max(horizon, first_unfinished()); at < history_.end(); ++at) history_.mark_failed(at);
    next_draining_warning_ = context_.now + context_.settings.stall_warning;
    for_each_lane([&](Lane& lane) {
        for (Queue<Operation> failed = lane.cut(horizon); !failed.empty();) {
            Operation& operation = failed.pop();
            operation.failure = failure_;
            if (operation.sequence == never) messages_.mark_failed(operation.entry);
            if (operation.device_operation) operation.device_operation->stop();
            draining_.push(operation);
        }
    });
    drain();
    context_.engine.rails().refuse(id_, static_cast<std::uint32_t>(horizon), membership_->members);
    failure_waits_.on_failed();
}

/// Ends the failed operations that nothing touches any more. A communicator is aborted once no collective that can
/// still succeed needs it.
void SetActor::drain() {
    if (dispatch_) {
        const bool are_collectives_over =
            first_unfinished() == history_.end() && history_.end() >= std::min(horizon_, first_doomed_.sequence);
        dispatch_->cliques().abort(are_collectives_over, failure_ != nullptr);
    }
    for (Queue<Operation> all(std::move(draining_)); !all.empty();) {
        Operation& operation = all.pop();
        if (operation.device_operation && !operation.device_operation->is_quiet()) {
            draining_.push(operation);
        } else {
            on_done(operation);
        }
    }
    if (draining_.empty() || context_.now < next_draining_warning_) return;
    next_draining_warning_ = context_.now + context_.settings.stall_warning;
    log_warning(
        fmt::format("an operation on {{{}}} has failed, but keeps its buffers until the GPU is through with the work "
                    "that came before it",
                    runs_text(membership_->members)));
}

std::string SetActor::title(const Operation& operation) const {
    const std::vector<int>& members = membership_->members;
    if (operation.sequence == never)
        return operation.message.title(static_cast<std::int32_t>(operation.envelope.sequence), members);
    return history_[operation.sequence].title(static_cast<std::int64_t>(operation.sequence), members);
}

}  // namespace tutti::detail
