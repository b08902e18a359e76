#pragma once

#include <tutti/detail/call.hpp>

#include <cstdint>
#include <limits>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <tuple>

#include "actors/diagnostics/flight_record.hpp"
#include "actors/sets/failure_waits.hpp"
#include "actors/sets/lane.hpp"
#include "actors/sets/rank_context.hpp"
#include "device/dispatch.hpp"

namespace tutti::detail {

/// One member's side of a process set. It alone owns the set's sequence numbers, its lanes, its running operations and
/// its failure. Its messages are its public functions, which are called with the engine lock held.
class SetActor final : Lane::Listener {
public:
    SetActor(RankContext& context, SetId id, std::shared_ptr<const Membership> membership);

    void submit(const Call& call, Operation& operation);

    /// For the calls from here on.
    void mark_calls(CallerMark mark) noexcept { mark_ = mark; }

    /// Gives a call of `shrink` or `admit` its place in the set's order, so that a member which makes another call
    /// instead is found out. Until `end_reconfiguration` it counts as unfinished, though it is on no lane.
    std::uint64_t begin_reconfiguration(const Call& call);
    void end_reconfiguration(std::uint64_t sequence, bool has_failed);

    /// Whether the next collective would fail at once.
    bool refuses_collectives() const noexcept { return history_.end() >= horizon_; }

    /// Counts a call of `shrink`, and returns its number.
    std::uint64_t count_shrink() noexcept { return shrinks_++; }

    /// Fails the set because this member gives up `operation`, or whatever it has begun.
    void abort(const Operation& operation);
    void abort();

    void on_tick();
    void on_gone(const Gone& gone);
    void on_failed(const Failed& failed);
    void on_absent(const Absent& absent);

    /// Fails the unfinished and later operations of all members.
    void fail(const Fault& fault);

    /// The same for a reason that this rank's program is told of in another way.
    void fail_knowingly(const Fault& fault);

    /// What the order of launches needs to know of this set.
    SetOrder order() const;

    void add_to(FlightRecord& record);

    SetId id() const noexcept { return id_; }
    bool is_idle() const noexcept { return unfinished_ == 0; }
    const std::shared_ptr<const Membership>& membership() const noexcept { return membership_; }
    const std::shared_ptr<Failure>& failure() const noexcept { return failure_; }
    FailureWaits& failure_waits() noexcept { return failure_waits_; }
    History& history() noexcept { return history_; }
    History& messages() noexcept { return messages_; }

private:
    static constexpr std::uint64_t never = std::numeric_limits<std::uint64_t>::max();

    /// The messages in one direction between this rank and one peer, with one tag. Each is a broadcast in a set of two.
    struct Channel {
        Channel(Engine& engine, Membership two, Lane::Listener& listener) noexcept
            : pair(std::move(two)), lane(engine, pair, 0, listener) {}

        Membership pair;
        Lane lane;
    };

    /// The first collective that a departed member has no part in.
    struct FirstDoomed {
        std::uint64_t sequence = never;
        int rank = -1;
    };

    bool is_oldest(const Operation& operation) const noexcept override {
        return operation.sequence == first_unfinished();
    }
    void on_done(Operation& operation) override;
    void on_transfer_error(Lane& lane, const TransferError& error) override;
    void on_error(Lane& lane, const std::exception& error) override;

    void add_lane();
    Lane& next_lane();
    Lane& collective_lane(const Call& call, Operation& operation);
    Lane& message_lane(const Call& call, Operation& operation);
    std::unique_ptr<gpu::DeviceOperation> device_operation_for(const Call& call, Operation& operation);
    void warn_of_shared_buffer(const Operation& operation);
    void refuse_call(const Call& call, const std::exception& error);
    void fail_at_once(const Call& call, Operation& operation);
    Fault fault_for(const std::exception& error, std::string_view title) const;

    // In set_waits.cpp, with `on_tick`, `on_absent` and `order`.
    void watch_deadlines(Lane& lane);
    void watch_stall(Lane& lane);
    void watch_members(Lane& lane);
    void inquire(Lane& lane);
    void watch_peer(Channel& channel);
    Lane::Stall& stall_of(Lane& lane) const;
    std::vector<int> awaited_ranks(Lane& lane) const;
    std::string awaited_text(Lane& lane) const;
    std::string other_tag_text(Lane& lane) const;

    // In set_trace.cpp.
    void on_turn(Lane& lane) override;
    void trace_end(Operation& operation);
    void trace_refusal(const Signature& call, const Fault& fault);

    void on_other_caller(const Operation& operation, int peer);
    void on_mismatch(Lane& lane, const TransferError& error);
    void fail_at(const Operation& operation, const Fault& fault);
    void announce(std::uint64_t horizon, const Fault& fault);
    void release_barrier();
    void fail_from(std::uint64_t horizon, const Fault& fault);
    void fail_for_lack_of(const Operation& operation, int rank);
    void drain();

    template <class Visit>
    void for_each_lane(Visit visit) {
        for (const auto& lane : lanes_) visit(*lane);
        for (auto& [key, channel] : channels_) visit(channel.lane);
    }

    std::uint64_t first_unfinished() const noexcept;
    std::optional<std::uint64_t> begun_by(const Gone& gone) const noexcept;
    int world_rank() const noexcept { return membership_->members[membership_->rank]; }
    std::string title(const Operation& operation) const;

    RankContext& context_;
    SetId id_;
    std::shared_ptr<const Membership> membership_;
    History history_;
    History messages_{0};  // and the calls that failed at once; only for the flight record
    std::uint64_t shrinks_ = 0;
    std::map<std::uint64_t, std::uint64_t>
        reconfigurations_;                      // the ordinals of the unfinished ones, by sequence number
    std::optional<gpu::Dispatch> dispatch_;     // made by the first call that may have device buffers
    std::vector<std::unique_ptr<Lane>> lanes_;  // for collectives; each is made when its turn first comes
    int next_lane_ = 0;
    CallerMark mark_;
    std::map<std::tuple<Kind, int, int>, Channel> channels_;  // by direction, peer and tag
    std::size_t channel_limit_ = 0;                           // at which the idle ones are cleared away
    Queue<Operation> draining_;  // they have failed, but the GPU may still touch their buffers
    std::size_t unfinished_ = 0;

    std::optional<Fault> abort_;
    std::shared_ptr<Failure> failure_;
    FailureWaits failure_waits_{context_.driver};
    std::uint64_t horizon_ = never;  // collectives from here on fail
    RunTime next_deadline_ = RunTime::max();
    RunTime next_draining_warning_{};
    FirstDoomed first_doomed_;
};

}  // namespace tutti::detail
