// How a short text gets from rank 0 to the other ranks through an MPI launcher. A process can do this once.
#pragma once

#include <chrono>
#include <optional>
#include <string>

namespace tutti::detail {

class Channel {
public:
    Channel() = default;
    Channel(const Channel&) = delete;
    Channel& operator=(const Channel&) = delete;

    /// All ranks call this, and rank 0 gives the `payload`, which has no spaces. Returns it, or throws `Error`.
    virtual std::string share(const std::optional<std::string>& payload, std::chrono::milliseconds timeout) = 0;

    /// Call it when all ranks have the payload, and before any can be through with its start-up.
    virtual void note_joined() noexcept {}

protected:
    ~Channel() = default;
};

// Each stays open until the process exits, since the program's MPI may share the launcher's connection.

/// Null if tutti was built without PMIx, or the library is not installed. It is loaded here.
Channel* pmix_channel();

struct JobSize {
    int ranks = 0;
    int local_ranks = 0;  ///< On this host.
};

/// Nothing where `pmix_channel` is null. Throws `Error` if the launcher does not tell.
std::optional<JobSize> pmix_job_size();

/// Version 1 of PMI, on the descriptor PMI_FD.
Channel* pmi_channel();

}  // namespace tutti::detail
