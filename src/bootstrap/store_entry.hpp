#pragma once

#include <tutti/store.hpp>

#include <chrono>
#include <string>
#include <utility>

#include "base/deadline.hpp"

namespace tutti::detail {

/// The one entry that a job has in the program's `Store`. It holds rank 0's *invitation*: a key, "/" and an address.
/// The entry of an earlier job may still be there when a rank comes. All calls throw `Error`.
class StoreEntry {
public:
    StoreEntry(Store& store, int rank, std::chrono::milliseconds timeout) noexcept;

    void publish(const std::string& invitation);

    /// Throws if another invitation has taken the place of the one that this rank has published.
    void require_own_invitation();

    /// Waits for an invitation with which this process has not joined as this rank before. The one that it returned
    /// last comes again only after a pause.
    const std::string& await_invitation();

    /// Until the start-up's deadline.
    std::chrono::milliseconds time_left() const noexcept { return deadline_.left(); }

    /// Says why the last invitation was of no use, for the error if no other comes.
    void note_unreachable(std::string reason) { problem_ = std::move(reason); }

    /// This rank has joined with the last invitation.
    void note_used() const;

private:
    std::size_t identity() const;

    Store& store_;
    int rank_;
    std::chrono::milliseconds timeout_;
    Deadline deadline_;
    std::chrono::milliseconds pause_{};
    std::string published_;
    std::string invitation_;
    std::string problem_;
};

}  // namespace tutti::detail
