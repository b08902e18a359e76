// What the `tutti` program needs of the library. It is not installed, and is no part of the API.
#pragma once

#include <tutti/export.hpp>
#include <tutti/process_set.hpp>

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "collectives/algorithms/tuning.hpp"

namespace tutti::cli_hooks {

TUTTI_API const detail::Topology& topology_of(const ProcessSet& set) noexcept;
TUTTI_API detail::SetShape shape_of(const ProcessSet& set);

/// What the library has found out about this rank's machine and network.
struct Situation {
    std::string kernel;   ///< Equal for the ranks of one machine.
    std::string network;  ///< Equal for those that also share a network namespace.
    std::vector<int> cpus;
    bool is_oversubscribed = false;
    std::optional<double> cpu_quota;
    std::vector<std::string> rails;  ///< The interfaces of each.
    std::string encryption_reason;   ///< Empty unless data between hosts is encrypted.
    bool is_optimised = false;
};

TUTTI_API Situation situation_of(const ProcessSet& set);

/// Loads UCX, or throws `Error`.
TUTTI_API std::string ucx_version();

/// A duplicate on which each collective that has an algorithm of this name uses it, whatever the job's settings.
/// `algorithm` outlives the job.
TUTTI_API ProcessSet duplicate_using(const ProcessSet& set, std::string_view algorithm);

}  // namespace tutti::cli_hooks
