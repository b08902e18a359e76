#pragma once

#include <chrono>
#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "control/connection.hpp"
#include "control/listener.hpp"
#include "trace/clock.hpp"

namespace tutti::detail {

/// What start-up leaves for a rank's `CoordinatorClient`.
struct ControlSetup {
    std::unique_ptr<Connection> connection{};  ///< Null in a job of one that `tutti run` did not start.
    std::vector<Message> early_messages{};     ///< What the coordinator said meanwhile.
    std::optional<SocketListener> standby{};   ///< Empty in a job that ends with its coordinator.
    int size = 0;                              ///< With which the job started.
    int spare = 0;
    int min_ranks = 0;
};

/// A rank's way to whichever process is the coordinator, for any thread. A thread of its own runs the rank's `Follower`
/// and its standby. That thread waits for nothing that the program can hold, so the heartbeats always go on.
///
/// Without a connection there is no thread, and messages go nowhere.
class CoordinatorClient {
public:
    CoordinatorClient(ControlSetup setup, int rank, std::chrono::milliseconds liveness);
    CoordinatorClient(const CoordinatorClient&) = delete;
    CoordinatorClient& operator=(const CoordinatorClient&) = delete;
    ~CoordinatorClient();

    bool exists() const noexcept { return state_ != nullptr; }

    /// Whether another rank takes over if the coordinator is lost.
    bool has_standby() const noexcept;

    /// From now on `notify` is called when there is something to `receive`. It must not wait. An empty one ends that.
    void watch(std::function<void()> notify);

    /// From now on the trace's messages go to `take`, on the control thread. It must not wait. An empty one ends that.
    void watch_trace(std::function<void(const Message&)> take);

    /// So that the standby can go on with the trace.
    void tell_standby(const TraceSession& session);

    /// A message may have been lost if this has changed since it was sent.
    std::uint64_t closed_links() const noexcept;

    /// Never waits.
    void send(const Message& message) noexcept;

    /// Closes the connections, so that the others count this rank as lost. It needs no memory.
    void drop_out() noexcept;

    /// Whether there is a coordinator in office, and nothing waits for room in its socket. Throws `Error` once the rank
    /// is out of the job.
    bool is_drained();

    /// The messages that have come. A rank that is out of the job gets `Refused`, unless it has dropped out. It does
    /// so by itself if `send` or the control thread meets an exception, which this then throws.
    std::vector<Message> receive();

private:
    class State;
    std::unique_ptr<State> state_;
};

}  // namespace tutti::detail
