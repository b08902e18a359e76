#pragma once

#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "bootstrap/messages.hpp"

namespace boost::asio {
class io_context;  // NOLINT(readability-identifier-naming): Boost's name
}

namespace tutti::detail {

/// Serves the coordinator of one job on an abstract Unix socket with a random name, to processes of this user only.
/// Use it from the one thread that runs `context`, which must outlive it and has work until `close()`.
class CoordinatorServer {
public:
    /// Is told that `rank` was declared lost for its silence. `reason` follows "rank 3 ".
    using SilenceHandler = std::function<void(int rank, std::string reason)>;

    CoordinatorServer(boost::asio::io_context& context, int size, SilenceHandler on_silent);
    CoordinatorServer(const CoordinatorServer&) = delete;
    CoordinatorServer& operator=(const CoordinatorServer&) = delete;
    ~CoordinatorServer();

    /// What a `Connection` connects to.
    std::string address() const;

    /// Call it whatever the status: ranks that wait for this one must hear that it will not come. `reason` follows
    /// "rank 3 ": "was killed by signal 9 (Killed)", "exited with status 3".
    void process_ended(int rank, const std::string& reason);

    /// Ranks in the order in which they first caused trouble or went, so that a cause comes before its victims.
    const std::vector<int>& suspects() const;

    /// The first failure that a rank reported or the coordinator found.
    std::optional<Fault> first_fault() const;

    /// Drops all connections and takes no more. The calls above still work.
    void close();

private:
    class State;
    std::shared_ptr<State> state_;
};

}  // namespace tutti::detail
