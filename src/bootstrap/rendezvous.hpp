#pragma once

#include <memory>
#include <optional>

#include "bootstrap/embedded_coordinator.hpp"
#include "bootstrap/placement.hpp"
#include "bootstrap/settings.hpp"
#include "bootstrap/store_entry.hpp"
#include "control/connection.hpp"

namespace tutti::detail {

/// How one rank finds its job's coordinator. Unless `tutti run` holds that, rank 0 starts it. The coordinator of a
/// launcher's job stays for as long as the process joins with the same placement. All calls throw `Error`.
class Rendezvous {
public:
    Rendezvous(const Placement& placement, const Settings& settings);
    Rendezvous(const Rendezvous&) = delete;

    /// A connection on which the key is proved.
    std::unique_ptr<Connection> connect();

    /// Whether to `connect` again after `error` on `connection`, since its coordinator may be an earlier job's.
    bool retries_joining(const Error& error, const Connection& connection);

    /// Throws if this is a rank 0 that the ranks which have yet to come cannot find.
    void require_findable();

    /// The coordinator has let all ranks in. Call it before the start-up's last round.
    void note_reached();

    /// In rank 0 of a job from code, its coordinator.
    CoordinatorLease take_lease() noexcept { return std::move(lease_); }

private:
    const Placement& placement_;
    const Settings& settings_;
    JoinAttempts attempts_;
    std::optional<StoreEntry> entry_;
    ContactInfo contact_;
    CoordinatorLease lease_;
};

}  // namespace tutti::detail
