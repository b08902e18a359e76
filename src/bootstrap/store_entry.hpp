#pragma once

#include <tutti/store.hpp>

#include <chrono>
#include <mutex>
#include <optional>
#include <set>
#include <string>

#include "bootstrap/invitation.hpp"
#include "bootstrap/join_attempts.hpp"

namespace tutti::detail {

/// The invitations of the jobs that a process has seen start. Such a job has all its ranks, so its entry in a store is
/// of no use to any other rank, even while its coordinator runs.
class SpentInvitations {
public:
    static SpentInvitations& of_process();

    void add(const Invitation& invitation);
    bool contains(const Invitation& invitation);

private:
    std::mutex mutex_;
    std::set<std::string> fingerprints_;
};

/// The rules for the one entry that a job has in the program's `Store`, with no socket and no clock. The entry holds
/// rank 0's `Invitation`, but that of an earlier job may still be there when a rank comes. All calls throw `Error`.
///
/// A rank other than 0 pauses, reads and tries to join, in turns, until it has joined or a call throws.
class StoreEntry {
public:
    StoreEntry(Store& store, SpentInvitations& spent, JoinAttempts& attempts, std::string given_key) noexcept;

    /// It also has the key and the job's name for rank 0's coordinator.
    ContactInfo contact_in(const Invitation& invitation) const;

    void publish(const Invitation& invitation);

    /// Throws if this is rank 0, and another invitation has taken the place of its own.
    void require_findable();

    /// Nothing unless the store has an invitation that is worth trying.
    std::optional<ContactInfo> read(RunClock::time_point now);

    /// How long an attempt to connect may take. Another program may have the port of an earlier job, and stay silent,
    /// so it is short at first. It grows for the sake of a coordinator that is merely slow.
    std::chrono::milliseconds connect_limit(RunClock::time_point now) const noexcept;

    /// Whether to read again after `error` has ended an attempt to connect.
    bool retries_connecting(const Error& error);

    /// The coordinator of the last invitation has let all ranks in.
    void note_reached() const { spent_.add(invitation_); }

private:
    Store& store_;
    SpentInvitations& spent_;
    JoinAttempts& attempts_;
    std::string given_key_;
    std::chrono::milliseconds connect_limit_;
    std::chrono::milliseconds check_wait_{100};  ///< It holds rank 0 up, so it grows only for a store that needs it.
    Invitation invitation_;                      ///< The last that it has published or read.
};

}  // namespace tutti::detail
