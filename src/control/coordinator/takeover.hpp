#pragma once

#include <map>
#include <optional>
#include <set>
#include <vector>

#include "control/coordinator/effects.hpp"

namespace tutti::detail {

/// The rank that a standby runs in, and that rank's settings.
struct StandbyRole {
    int rank = 0;
    std::chrono::milliseconds liveness{};
    int min_ranks = 0;  ///< The job ends if losses leave fewer.
};

/// The state of a job, as a successor has rebuilt it from the ranks.
struct InheritedState {
    struct Member {
        int rank = 0;
        ClientId client = 0;
        std::chrono::milliseconds liveness{};
        std::vector<Message> unhandled{};
    };

    std::vector<Member> members{};   ///< Those that have reported.
    std::vector<RankLoss> losses{};  ///< Of the others.
    std::map<int, Gone> gone{};
    std::vector<Standby> replacements{};
    JobView committed{};
    std::vector<JobView> accepted{};
    std::vector<Reconfigured> outcomes{};
    std::set<SetId> unchanged{};
    std::vector<FinalRecord> final_records{};
};

/// A standby until it is the coordinator. It collects the reports of the ranks that turn to it. Its take-over begins
/// with the report of its own rank, and is complete when every member has reported or is lost.
///
/// A rank that reports too early, or in vain, waits here until this standby takes over or hears that the rank is gone.
class Takeover {
public:
    Takeover(StandbyRole role, int size, int spare, std::vector<Delivery>& deliveries);

    const StandbyRole& role() const { return role_; }

    bool has_client(ClientId client) const { return clients_.contains(client); }

    void receive(ClientId client, Message message, ControlTime now);

    /// `silence` is the time since the last heartbeat that the client is known to have received.
    void disconnect(ClientId client, ControlTime silence);

    /// What its own rank has heard from its coordinator, and what that rank has found out.
    void note(const Gone& gone);
    void note(RankLoss loss);

    /// Whether it waits for reports, and so depends on the time.
    bool is_under_way() const { return deadline_.has_value(); }

    /// Returns the state once, when the take-over is complete. The clients of its members are then the caller's.
    std::optional<InheritedState> complete(ControlTime now);

private:
    struct Client {
        int rank = 0;
        std::vector<Message> unhandled{};
        std::vector<Gone> gone{};
        std::vector<FinalRecord> final_records{};
        std::optional<StateReport> report{};
    };

    void greet(ClientId client, const Message& message);
    void take_report(ClientId client, StateReport report, ControlTime now);
    void dismiss(ClientId client, Message last);
    InheritedState merge_reports();

    StandbyRole role_;
    int size_;
    int spare_;
    std::vector<Delivery>& deliveries_;
    std::map<ClientId, Client> clients_;
    std::set<ClientId> dismissed_;
    std::optional<ClientId> own_client_;
    std::optional<ControlTime> deadline_;
    std::set<int> accounted_for_;  ///< Members that have reported, are lost, or are said to be gone.
    std::map<int, std::string> replacements_;
    std::map<int, Gone> gone_;
    std::map<int, RankLoss> losses_;
};

}  // namespace tutti::detail
