// The coordinator in rank 0, for a job that `tutti run` did not start.
//
// It runs on a thread that takes no signals, and belongs to the process, not to a Runtime, since leaving waits for
// nobody. It is the exit of the process that waits, for the other ranks to go or `timeout` to pass. A forked child has
// neither the thread nor its sockets.
#pragma once

#include <cstdint>
#include <string>
#include <utility>

#include "bootstrap/settings.hpp"
#include "control/listener.hpp"

namespace tutti::detail {

/// While it lives, its coordinator admits ranks. Destroying it frees the coordinator's address at once. The coordinator
/// goes on serving the ranks that it has, and ends when the last has gone.
class CoordinatorLease {
public:
    CoordinatorLease() = default;

    /// Starts a coordinator.
    CoordinatorLease(int size, SocketListener listener, std::string key, const Settings& settings);
    CoordinatorLease(CoordinatorLease&& other) noexcept : number_(std::exchange(other.number_, 0)) {}

    CoordinatorLease& operator=(CoordinatorLease other) noexcept {
        std::swap(number_, other.number_);
        return *this;
    }

    ~CoordinatorLease();

private:
    std::uint64_t number_ = 0;
};

/// Lives while a rank of this process is in its job. A process that exits meanwhile is lost, and waits for nobody.
class RankInJob {
public:
    RankInJob() noexcept;
    RankInJob(const RankInJob&) = delete;
    ~RankInJob();
};

}  // namespace tutti::detail
