#pragma once

#include <optional>
#include <string>
#include <vector>

#include "control/coordinator/call_order_checker.hpp"
#include "control/coordinator/departures.hpp"
#include "control/coordinator/failures.hpp"
#include "control/coordinator/inquiries.hpp"
#include "control/coordinator/job_membership.hpp"
#include "control/coordinator/member_orders.hpp"
#include "control/coordinator/quorum.hpp"
#include "control/coordinator/reconfigurations.hpp"
#include "control/coordinator/root_cause_tracker.hpp"
#include "control/coordinator/status_relay.hpp"
#include "control/coordinator/takeover.hpp"

namespace tutti::detail {

/// One job, from its rendezvous until its last rank is gone: who joins, who is alive, and who leaves.
class Generation {
public:
    /// `spare` more ranks are kept for replacements.
    Generation(int size, int spare, Effects& effects, RootCauseTracker& root_causes);
    Generation(const Generation&) = delete;
    Generation& operator=(const Generation&) = delete;

    /// At most once for each rank. A replacement joins only a generation that has started.
    void join(ClientId client, Join join, ControlTime now);

    /// In place of all joins: goes on with the job of an earlier coordinator, if a quorum agrees.
    void inherit(InheritedState state, int min_ranks, ControlTime now);

    /// `rank` must be present.
    void receive(int rank, Message message, ControlTime now);

    /// Does nothing if the rank is gone already.
    void lose(RankLoss loss, ControlTime now);

    /// Does nothing once the rendezvous has succeeded or failed.
    void refuse_start(Fault fault);

    void tick(ControlTime now);

    /// How often `tick` is due: a small part of the shortest time limit.
    ControlTime tick_interval() const;

    const JobMembership& membership() const { return membership_; }
    bool is_starting() const { return !has_started_ && !refusal_; }
    bool has_started() const { return has_started_; }
    bool has_admitted(int rank) const { return has_started_ && membership_.is_admitted(rank); }
    std::chrono::milliseconds liveness_of(int rank) const { return members_[rank].liveness; }

private:
    struct Member {
        std::chrono::milliseconds liveness{};
        std::chrono::milliseconds startup_timeout{};
        std::optional<std::string> offer{};  ///< Set while it waits for `Offers`.
        ControlTime last_heard{};
        bool owes_heartbeats = false;  ///< It has started, or has been heard since the latest `Offers`.
    };

    /// Each returns false if the message has no place in the protocol.
    bool handle(int rank, Message& message, ControlTime now);
    bool take_offer(int rank, Offer offer, ControlTime now);

    void take_leave(int rank, Leave& leave, ControlTime now);
    void take_final_record(int rank, SetRecord record);

    bool is_allowed(int rank, const Message& message) const;

    /// Drops the rank now, or after a vote if that is needed.
    void exclude(RankLoss loss, ControlTime now);
    void drop(RankLoss loss, ControlTime now);

    // These are in generation_votes.cpp.
    void count_votes(ControlTime now);
    void take_office(std::vector<RankLoss> losses, ControlTime now);
    void enforce_min_ranks();

    /// What every event ends with.
    void resolve_pending(ControlTime now);

    void collect(int rank, Offer offer, ControlTime now);
    void time_out_start(std::chrono::milliseconds waited);

    /// Ends the generation for the ranks that are present, and for those that come later.
    void refuse_all(Fault fault);

    int size_;
    Effects& effects_;
    RootCauseTracker& root_causes_;
    JobMembership membership_;
    Failures failures_{membership_, root_causes_};
    Departures departures_;
    Inquiries inquiries_{membership_, failures_, departures_};
    CallOrderChecker call_orders_{failures_};
    MemberOrders member_orders_{failures_};
    StatusRelay statuses_{membership_};
    SparePool spare_pool_{size_, membership_};
    Reconfigurations reconfigurations_{membership_, failures_, spare_pool_, root_causes_};
    std::optional<Quorum> quorum_;             ///< From the end of start-up, in a job that outlives its coordinator.
    std::optional<InheritedState> inherited_;  ///< Until a successor has won its vote.
    int min_ranks_ = 0;
    std::vector<int> lost_;  ///< Members, unlike those that have left.

    std::vector<Member> members_;
    int offers_ = 0;  ///< In the current round.
    bool has_started_ = false;
    std::optional<Fault> refusal_;
    ControlTime shortest_limit_ = ControlTime::max();
};

}  // namespace tutti::detail
