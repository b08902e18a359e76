// What a leader and its agents tell each other. These travel in the frames of control/codec.hpp.
#pragma once

#include <chrono>
#include <cstdint>
#include <string>
#include <variant>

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
    std::string coordinator{};  ///< Empty if it is at the same IP address as the leader.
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
                                     Replacement, KillRank, AgentHeartbeat>;

}  // namespace tutti::detail
