#pragma once

#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "control/coordinator/blame.hpp"
#include "control/listener.hpp"
#include "control/messages.hpp"

namespace boost::asio {
class io_context;  // NOLINT(readability-identifier-naming): Boost's name
}

namespace tutti::detail {

/// Serves the coordinator of one job to the ranks that prove its key; on a Unix socket, only to those of this user.
/// Use it from the one thread that runs `context`, which must outlive it and has work until `close()`.
class CoordinatorServer {
public:
    /// Is told that `rank` was declared lost, for its silence or because others cannot reach it. `reason` follows
    /// "rank 3 ".
    using SilenceHandler = std::function<void(int rank, std::string reason)>;

    /// On one host: `SocketListener::at(Address::random())` and `given_key()`. On several:
    /// `SocketListener::on_network(...)` or `SocketListener::at(address)`, and a `random_key()` or the user's. Ranks
    /// need `address()` in TUTTI_COORDINATOR, the key in TUTTI_KEY, and TUTTI_LAUNCHED=1, without which rank 0 starts a
    /// coordinator of its own. The `spare` ranks from `size` on are for replacements, which are started in that order.
    CoordinatorServer(boost::asio::io_context& context, int size, SocketListener listener, std::string key,
                      SilenceHandler on_silent, int spare = 0);
    CoordinatorServer(const CoordinatorServer&) = delete;
    CoordinatorServer& operator=(const CoordinatorServer&) = delete;
    ~CoordinatorServer();

    /// What a `Connection` connects to.
    std::string address() const;

    /// Names the file for the ranks' trace, whatever they were given, unless `path` is empty.
    void trace_to(std::string path);

    /// Call it whatever the status: ranks that wait for this one must hear that it will not come. `reason` follows
    /// "rank 3 ": "was killed by signal 9 (Killed)", "exited with status 3".
    void process_ended(int rank, const std::string& reason);

    /// Whether `rank` has been part of the running job: from its start, or since a set admitted it.
    bool has_admitted(int rank) const;

    /// The first failure that a rank reported or the coordinator found, of those that the job has not got over.
    std::optional<Fault> first_fault() const;

    const Blame& blame() const;

    /// Takes no more connections, and refuses with `fault` the ranks that wait for others to join.
    void stop_admitting(const Fault& fault);

    /// Whether a rank is connected that has not been sent its last message.
    bool has_ranks() const;

    /// Those of all its sockets.
    std::vector<int> descriptors() const;

    /// Drops all connections and takes no more. The calls above still work.
    void close();

private:
    class State;
    std::shared_ptr<State> state_;
};

}  // namespace tutti::detail
