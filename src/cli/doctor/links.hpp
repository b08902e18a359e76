#pragma once

#include <span>
#include <vector>

#include "cli/doctor/facts.hpp"

namespace tutti::detail::doctor {

/// The way between two ranks.
struct PairLink {
    int first = 0;
    int second = 0;
    bool is_shared_memory = false;
    double latency = 0;    ///< In seconds: half the median round trip of 8 bytes.
    double bandwidth = 0;  ///< In bytes a second, likewise, for 4 MiB.
    bool is_intact = true;
};

/// All pairs of a small job. Of a larger one, two inside each host, and each host with the next. They come in rounds,
/// and no machine is in two pairs of a round.
std::vector<std::vector<PairLink>> plan_links(std::span<const Facts> ranks);

/// A collective. Returns the planned links in the order of their ranks.
std::vector<PairLink> measure_links(const ProcessSet& world, std::span<const Facts> ranks);

}  // namespace tutti::detail::doctor
