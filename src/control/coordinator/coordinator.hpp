#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "control/coordinator/effects.hpp"
#include "control/coordinator/generation.hpp"
#include "control/coordinator/root_cause_tracker.hpp"

namespace tutti::detail {

/// The coordinator's rules, with no socket and no clock: events and the time go in, and effects come out.
///
/// A rank may leave and join again. Its k-th `Join` belongs to generation k, which is a job of its own.
///
/// Its driver calls `tick` each `tick_interval()`. A much longer gap between calls means that the coordinator itself
/// was paused, and is held against no rank.
class Coordinator {
public:
    /// `spare` more ranks are kept for replacements, each of which joins the running generation, once. A `standby`
    /// admits nobody. It waits until the ranks of a running job turn to it, and then serves that one generation.
    explicit Coordinator(int size, int spare = 0, std::optional<StandbyRole> standby = {});
    Coordinator(const Coordinator&) = delete;
    Coordinator& operator=(const Coordinator&) = delete;

    void receive(ClientId client, Message message, ControlTime now);

    /// The last event of every client that has sent a message.
    void disconnect(ClientId client, ControlTime now);

    /// From the launcher, or from the rank of a standby.
    void lose(RankLoss loss, ControlTime now);

    /// From the rank of a standby, which has heard it from its coordinator.
    void note_gone(const Gone& gone);

    /// There will be no second generation. Once the first has started or failed, a rank that it does not have is told
    /// `Errc::closed`, so that it can look for its own job's coordinator.
    void serve_one_job() { serves_one_job_ = true; }

    /// Turns away the ranks that wait for others to join, and all that come later.
    void refuse_starts(const Fault& fault);

    void tick(ControlTime now);

    /// It may change with each event. Empty while nothing depends on time.
    std::optional<ControlTime> tick_interval() const;

    Effects take_effects() { return std::exchange(effects_, {}); }

    /// The client that is `rank` at present.
    std::optional<ClientId> client_of(int rank) const;

    /// Whether `rank` has ever been part of a job that had started.
    bool has_admitted(int rank) const;

    const RootCauseTracker& root_causes() const { return root_causes_; }

private:
    struct Rank {
        std::optional<std::uint64_t> generation{};  ///< The last that it joined.
        std::optional<std::string> end{};           ///< Why it is out of the job for good.
        bool was_admitted = false;                  ///< By a generation that is over.
    };

    /// A `Join` not yet decided. One for a rank that is present waits a little before it counts as a duplicate, since
    /// it may have overtaken the end of the old connection.
    struct PendingJoin {
        ClientId client = 0;
        Join join{};
        ControlTime deadline{};
    };

    struct Client {
        std::optional<int> rank{};  ///< As which it was admitted.
        bool has_asked = false;
        ControlTime confirmed{};  ///< It has received all that was sent before. This is real time.
    };

    void advance_clock(ControlTime now);
    void answer_heartbeat(ClientId client, const Heartbeat& heartbeat);
    void update_stable();
    void complete_takeover();
    void consider(ClientId client, Join join);
    bool is_for_later_job(const Join& join) const;
    void admit(ClientId client, Join join);
    void admit_replacement(ClientId client, Join join);
    void end(const RankLoss& loss);
    void refuse(ClientId client, Fault fault);
    void settle_pending_joins();

    /// What every event ends with.
    void resolve_pending();

    /// The rank that `client` is at present.
    std::optional<int> rank_of(ClientId client) const;

    /// The generation that `rank` joined last, which must not have ended.
    Generation& generation_of(int rank) { return generations_.at(*ranks_[rank].generation); }

    int size_;
    Effects effects_;
    RootCauseTracker root_causes_;
    std::vector<Rank> ranks_;
    std::vector<int> ended_;  ///< In the order in which their processes ended.
    std::map<ClientId, Client> clients_;
    std::optional<Takeover> takeover_;  ///< In a standby.
    std::vector<PendingJoin> pending_joins_;
    std::optional<Fault> refusal_;
    bool serves_one_job_ = false;
    std::map<std::uint64_t, Generation> generations_;

    ControlTime last_event_{};
    ControlTime clock_{};   ///< Stands still during pauses. All deadlines refer to it.
    ControlTime stable_{};  ///< As in `Heartbeat`.
};

}  // namespace tutti::detail
