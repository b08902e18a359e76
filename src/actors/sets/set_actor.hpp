#pragma once

#include "actors/diagnostics/activity.hpp"
#include "actors/diagnostics/flight_record.hpp"
#include "actors/diagnostics/set_trace.hpp"
#include "actors/sets/collective_lanes.hpp"
#include "actors/sets/draining_operations.hpp"
#include "actors/sets/failure_waits.hpp"
#include "actors/sets/set_messages.hpp"
#include "actors/sets/set_waits.hpp"

namespace tutti::detail {

/// One member's side of a process set. It takes the set's calls, and decides when and from where on the set fails.
/// Its members order the collectives, run the messages and watch the waits. The engine lock is held.
class SetActor {
public:
    /// The first collective that a departed member has no part in.
    struct FirstDoomed {
        std::uint64_t sequence = no_sequence;
        int rank = -1;
    };

    SetActor(RankContext& context, SetId id, std::shared_ptr<const Membership> membership);

    void submit(const Call& call, Operation& operation);

    /// The same without looking for an earlier call like it. `on_device` is null unless it has device buffers.
    void submit_new(const Call& call, Operation& operation, gpu::DeviceCall* on_device = nullptr);

    /// For the calls from here on.
    void mark_calls(CallerMark mark) noexcept { mark_ = mark; }

    void on_tick();
    void on_gone(const Gone& gone);
    void on_failed(const SetFailed& failed);
    void on_absent(const Absent& absent) { waits_.on_absent(absent); }

    // The lanes and the messages report on their operations. Only a rank that traces hears of a start, perhaps twice.
    void on_started(Operation& operation, std::size_t lane);
    void on_done(Operation& operation);
    void on_stall_ended() noexcept { context_.ticks.make_due(ticks_); }  // the next collective needs a watcher
    void on_transfer_error(Lane& lane, const TransferError& error);
    void on_wrong_message(const Operation& receive);
    void on_error(const Operation& operation, const std::exception& error);

    /// Fails the unfinished and later operations of all members.
    void fail(const Fault& fault);

    /// The same for a reason that this rank's program is told of in another way.
    void fail_as_seen(const Fault& fault);

    /// The collectives before `operation` go on, as they would have ended before it began if there were one lane.
    void fail_at(const Operation& operation, const Fault& fault);
    void fail_for_lack_of(const Operation& operation, int rank) { fail_at(operation, lack_of(operation, rank)); }
    Fault lack_of(const Operation& operation, int rank) const;

    /// Fails the set because this member gives up `operation`, or whatever it has begun.
    void abort(const Operation& operation);
    void abort();

    /// Fails all operations with `failure`, which says `fault`, and needs no memory for that. It may be called again,
    /// to end those whose buffers a GPU has held.
    void halt(const Fault& fault, const std::shared_ptr<Failure>& failure) noexcept;

    /// Adds what the coordinator needs to know of this set to compare the ranks' launch orders.
    void add_to(CallOrder& order) const;

    void add_to(FlightRecord& record);
    void add_to(Activity& activity);
    std::string title(const Operation& operation) const;

    /// Whether the next collective would fail at once.
    bool refuses_collectives() const noexcept { return collectives_.history().end() >= horizon_; }

    /// Whether all collectives before `operation` have ended, on whatever lane.
    bool is_oldest(const Operation& operation) const noexcept {
        return operation.sequence == collectives_.first_unfinished();
    }

    SetId id() const noexcept { return id_; }
    bool is_idle() const noexcept { return unfinished_ == 0; }
    bool needs_ticks() const noexcept;
    const std::shared_ptr<const Membership>& membership() const noexcept { return membership_; }
    const std::shared_ptr<Failure>& failure() const noexcept { return failure_; }
    FirstDoomed first_doomed() const noexcept { return first_doomed_; }
    BuffersInUse& buffers_in_use() noexcept { return context_.buffers; }  ///< Of the whole rank.
    CollectiveLanes& collectives() noexcept { return collectives_; }
    SetMessages& messages() noexcept { return messages_; }
    gpu::SetBackend& devices();
    FailureWaits& failure_waits() noexcept { return failure_waits_; }

private:
    void submit_message(const Call& call, Operation& operation, const Signature* first);
    bool is_unhindered(const Call& call, const PreparedCall& prepared) noexcept;
    void repeat_message(const Call& call, Operation& operation, const PreparedCall& prepared);
    void repeat_collective(const Call& call, Operation& operation, PreparedCall& prepared);
    void count_in_repeat(const Call& call, Operation& operation, PreparedCall& prepared);
    void note_for_repeats(const Call& call, const Operation& operation);
    void prepare_for_repeats(const Call& call, const Operation& operation);
    bool has_unfinished_collectives() const noexcept {
        return !is_idle() && collectives_.first_unfinished() != collectives_.history().end();
    }
    void count_in(const Call& call, Operation& operation, bool moves_on_host = true);
    void finish(Operation& operation) noexcept;
    void on_message_done(Operation& operation) noexcept;
    bool check_beside_others(const Call& call, Operation& operation);
    void offer_to_devices(const Call& call, Operation& operation, gpu::DeviceCall* on_device);
    void check_devices();
    void finish_followers(Operation& operation) noexcept;
    void refuse_call(const Call& call, const std::exception& error);
    void fail_at_once(const Call& call, Operation& operation);
    void on_other_caller(const Operation& operation, int peer);
    void on_mismatch(Lane& lane, const TransferError& error);
    void announce(std::uint64_t horizon, const Fault& fault);
    void fail_from(std::uint64_t horizon, const Fault& fault);
    void cut_from(std::uint64_t horizon) noexcept;
    void drain();
    bool end_drained() noexcept;

    std::uint64_t first_unfinished_call() const noexcept;
    Fault fault_for(const std::exception& error, std::string_view title) const;
    std::optional<std::uint64_t> begun_by(const Gone& gone) const noexcept;
    const Signature& signature_of(const Operation& operation) const noexcept {
        return operation.is_message() ? operation.message.signature : collectives_.history()[operation.sequence];
    }

    RankContext& context_;
    SetId id_;
    std::uint64_t number_ = ++context_.sets_made;
    std::shared_ptr<const Membership> membership_;
    std::unique_ptr<gpu::SetBackend> devices_;  // made by the first call that may have device buffers
    CollectiveLanes collectives_{context_, id_, *membership_, *this};
    SetMessages messages_{context_, id_, *membership_, membership_->order_digest, *this};
    SetWaits waits_{context_, *this};
    DrainingOperations draining_{context_};
    FailureWaits failure_waits_{context_.driver};
    SetTrace trace_{context_.engine, id_, *membership_};
    TickSchedule<SetActor>::Entry ticks_{*this};
    CallerMark mark_;
    std::size_t unfinished_ = 0;

    std::shared_ptr<Failure> failure_;
    std::uint64_t horizon_ = no_sequence;  // collectives from here on fail
    FirstDoomed first_doomed_;
};

}  // namespace tutti::detail
