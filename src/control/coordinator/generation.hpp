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
#include "control/coordinator/reconfigurations.hpp"
#include "control/coordinator/root_cause_tracker.hpp"
#include "control/coordinator/status_relay.hpp"

namespace tutti::detail {

/// One job, from its rendezvous until its last rank is gone: who joins, who is alive, and who leaves.
class Generation {
public:
    /// `spare` more ranks are kept for replacements.
    Generation(int size, int spare, Effects& effects, RootCauseTracker& root_causes);
    Generation(const Generation&) = delete;
    Generation& operator=(const Generation&) = delete;

    /// At most once for each rank. A replacement joins only a generation that has started.
    void join(ClientId client, Join join, CoordinatorTime now);

    /// `rank` must be present.
    void receive(int rank, Message message, CoordinatorTime now);

    /// Does nothing if `rank` is gone already. `reason` follows "rank 3 ".
    void lose(int rank, const std::string& reason, CoordinatorTime now);

    /// Does nothing once the rendezvous has succeeded or failed.
    void refuse_start(Fault fault);

    void tick(CoordinatorTime now);

    /// How often `tick` is due: a small part of the shortest time limit.
    CoordinatorTime tick_interval() const;

    const JobMembership& membership() const { return membership_; }
    bool has_started() const { return has_started_; }
    bool has_admitted(int rank) const { return has_started_ && spare_pool_.is_admitted(rank); }

private:
    struct Member {
        std::chrono::milliseconds liveness{};
        std::chrono::milliseconds startup_timeout{};
        std::optional<std::string> offer{};  ///< Set while it waits for `Offers`.
        CoordinatorTime last_heard{};
        bool owes_heartbeats = false;  ///< It has started, or has been heard since the latest `Offers`.
    };

    /// Each returns false if the message has no place in the protocol.
    bool handle(int rank, Message& message, CoordinatorTime now);
    bool take_offer(int rank, Offer offer, CoordinatorTime now);

    void take_leave(int rank, Leave& leave, CoordinatorTime now);

    bool is_allowed(int rank, const Message& message) const;
    void drop(int rank, const std::string& reason, CoordinatorTime now);
    void evict(Eviction eviction, CoordinatorTime now);

    /// What every event ends with.
    void resolve_pending(CoordinatorTime now);

    void collect(int rank, Offer offer, CoordinatorTime now);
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

    std::vector<Member> members_;
    int offers_ = 0;  ///< In the current round.
    bool has_started_ = false;
    std::optional<Fault> refusal_;
    CoordinatorTime shortest_limit_ = CoordinatorTime::max();
};

}  // namespace tutti::detail
