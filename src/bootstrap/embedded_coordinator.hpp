// The first coordinator of a job that `tutti run` did not start. It runs in rank 0, on a thread of its own.
#pragma once

#include <memory>
#include <string>

#include "bootstrap/settings.hpp"
#include "control/listener.hpp"

namespace tutti::detail {

/// While it lives, its coordinator runs. Destroying it waits for no rank: those that are still in the job go on under a
/// standby, and those that wait to join are turned away. Only a trace over the network gets a second to end.
class CoordinatorLease {
public:
    /// Whether ranks that have left may join it again, as those of a launcher's job do.
    enum class Serves : bool { one_job, successive_jobs };

    CoordinatorLease() = default;

    /// Starts a coordinator.
    CoordinatorLease(int size, SocketListener listener, std::string key, const Settings& settings,
                     Serves serves = Serves::successive_jobs);

private:
    class Embedded;

    struct Closer {
        void operator()(Embedded* coordinator) const noexcept;
    };

    std::unique_ptr<Embedded, Closer> coordinator_;
};

/// How many of this process's coordinators have ended for lack of memory. Their ranks see only a closed connection.
unsigned coordinator_memory_shortages() noexcept;

}  // namespace tutti::detail
