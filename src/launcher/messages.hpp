// What a leader and its agents tell each other. These travel in the frames of control/codec.hpp.
#pragma once

#include <chrono>
#include <cstdint>
#include <string>
#include <variant>
#include <vector>

#include "launcher/placement.hpp"
#include "launcher/verdict.hpp"

namespace tutti::detail {

/// An agent's first note.
struct Arrival {
    int first_rank = 0;
    std::string placement{};  ///< A fingerprint of where it believes all ranks to be.

    bool operator==(const Arrival&) const = default;
};

/// All that an agent needs. They go over ssh, and never over a link: they hold the key, and perhaps other secrets.
struct AgentOrders {
    Arrival arrival{};
    std::string host_name{};
    std::string directory{};
    HostShare share{};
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
struct Beat {};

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

/// A `JobOutcome` from an agent says why its ranks did not start. One from the leader is the last note: the agent kills
/// what is left, closes the link, and ends with that verdict.
using LauncherMessage = std::variant<Arrival, StartRanks, SignalRanks, RankEnded, Idle, Interrupted, JobOutcome,
                                     Replacement, KillRank, Beat>;

}  // namespace tutti::detail
