// What a leader and its agents tell each other. These travel in the frames of control/codec.hpp.
#pragma once

#include <algorithm>
#include <chrono>
#include <cstdint>
#include <string>
#include <variant>

#include "control/messages.hpp"
#include "launcher/outcome.hpp"
#include "launcher/rank_mapping.hpp"

namespace tutti::detail {

/// An agent's first message.
struct AgentHello {
    int first_rank = 0;
    std::string placement{};  ///< A fingerprint of where it believes all ranks to be.

    bool operator==(const AgentHello&) const = default;
};

/// All that an agent needs. It goes over ssh, and never over an `AgentConnection`: it holds the key, and perhaps other
/// secrets.
struct AgentConfig {
    AgentHello hello{};
    std::string host_name{};
    std::string directory{};
    HostAssignment assignment{};
    std::string key{};
    std::string leader{};  ///< As `Address::parse_list` takes it.
    std::chrono::milliseconds grace{};
};

struct StartRanks {
    std::uint16_t coordinator_port = 0;
    std::string coordinator{};             ///< Empty if it is at the same IP address as the leader.
    int min_ranks = 0;                     ///< Above zero if the job may outlive the leader.
    std::chrono::milliseconds liveness{};  ///< The leader's.
};

/// From an agent: it got this user signal, which the leader is to pass on to all hosts.
struct SignalRanks {
    int signal = 0;
};

struct KillRank {
    int rank = 0;
};

/// The leader sends these while the job runs, and an agent answers each.
struct AgentHeartbeat {};

inline std::chrono::milliseconds heartbeat_period(std::chrono::milliseconds liveness) {
    using std::chrono::milliseconds;
    return std::clamp<milliseconds>(liveness / heartbeats_per_liveness, milliseconds(10), std::chrono::hours(24));
}

/// The ranks give up a silent coordinator, and put out a silent rank, after one liveness limit. A launcher that acts on
/// such a silence waits for two, so that it never comes before them.
inline constexpr int heartbeats_until_certain = 2 * heartbeats_per_liveness;

/// A set has admitted this replacement of the agent's.
struct Admitted {
    int rank = 0;
};

struct RankEnded {
    int rank = 0;
    int wait_status = 0;
};

/// No process of the job is left on the host.
struct Idle {
    std::size_t replacements = 0;  ///< How many it was sent so far. Another may be on its way.
};

struct Interrupted {
    int signal = 0;
};

/// A `JobOutcome` from an agent says why its ranks did not start. One from the leader is the last message: the agent
/// kills what is left, closes the connection, and ends with that outcome.
using LauncherMessage = std::variant<AgentHello, StartRanks, SignalRanks, RankEnded, Idle, Interrupted, JobOutcome,
                                     Replacement, KillRank, AgentHeartbeat, Admitted>;

}  // namespace tutti::detail
