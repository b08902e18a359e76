// What a rank learns about its place in the job: from its `Config`, or from the environment, whichever launcher
// started it.
#pragma once

#include <tutti/config.hpp>

#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "base/ports.hpp"
#include "bootstrap/channel.hpp"

namespace tutti::detail {

struct Placement {
    /// The launcher's way to pass a short text from rank 0 to the others.
    enum class Channel { none, pmix, pmi };

    bool operator==(const Placement&) const = default;
    bool is_alone() const noexcept { return size == 1 && !is_launched; }
    bool outlives_coordinator() const noexcept { return !is_launched || min_ranks > 0; }

    int rank = 0;
    int size = 1;                   ///< With which the job started. A replacement's rank is not below it.
    std::optional<int> replaces{};  ///< For a replacement, the first rank that had its place.
    std::string virtual_host{};     ///< Ranks for which this differs act as if they were on different hosts.
    std::string coordinator{};      ///< From the `Config` or TUTTI_COORDINATOR.
    bool is_launched = false;       ///< By `tutti run`, which holds the coordinator. Otherwise rank 0 does.
    int min_ranks = 0;              ///< Set by a `tutti run` that the job may outlive.

    // From the `Config`.
    bool is_from_code = false;  ///< The job is the program's own, and no launcher knows of it.
    std::string key{};          ///< Takes the place of TUTTI_KEY, unless it is empty.
    std::shared_ptr<Store> store{};

    // From other launchers.
    std::string launcher{};  ///< Its name.
    Channel channel = Channel::none;
    bool is_one_host = false;
    std::string identity{};  ///< The same on all ranks, and different in other jobs. It is no secret.

    /// An address for the coordinator that follows from the launcher's variables, if one does. Where it lists several,
    /// rank 0 takes the first that is free.
    std::string hint{};
};

/// Throws `Errc::invalid_argument` if a launcher's variables are malformed, or only some of them are set.
/// `ask_size` is for a launcher whose variables have no size.
Placement read_placement(Ports ports = {}, std::optional<JobSize> (*ask_size)() = pmix_job_size);

/// The same, but the fields of `config` take the place of their variables. With a store, no launcher's are read.
Placement read_placement(const Config& config, Ports ports);

/// A batch scheduler's name for the job in which this process runs, or nothing.
std::string batch_job();

/// The `TUTTI_*` names that this reads.
std::vector<std::string> placement_variables();

}  // namespace tutti::detail
