#pragma once

#include <boost/asio/io_context.hpp>
#include <boost/asio/steady_timer.hpp>

#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "control/acceptor.hpp"
#include "control/coordinator/coordinator.hpp"
#include "control/coordinator/trace_collector.hpp"

namespace tutti::detail {

/// Serves the coordinator of one job to the ranks that prove its key; on a Unix socket, only to those of this user.
/// Use it from the one thread that runs `context`, which must outlive it and has work until `close()`.
class CoordinatorServer {
public:
    /// Is told that `rank` was declared lost, for its silence or because others cannot reach it. `reason` follows
    /// "rank 3 ".
    using EvictionHandler = std::function<void(int rank, std::string reason)>;

    /// On one host: `SocketListener::at(Address::random())` and `given_key()`. On several:
    /// `SocketListener::on_network(...)` or `SocketListener::at(address)`, and a `random_key()` or the user's. Ranks
    /// need `address()` in TUTTI_COORDINATOR, the key in TUTTI_KEY, and TUTTI_LAUNCHED=1, without which rank 0 starts a
    /// coordinator of its own. The `spare` ranks from `size` on are for replacements, which are started in that order.
    CoordinatorServer(boost::asio::io_context& context, int size, SocketListener listener, std::string key,
                      EvictionHandler on_evicted, int spare = 0, std::optional<StandbyRole> standby = {});
    CoordinatorServer(const CoordinatorServer&) = delete;
    CoordinatorServer& operator=(const CoordinatorServer&) = delete;
    ~CoordinatorServer() { close(); }  // NOLINT(bugprone-exception-escape): cancelling a timer has no way to fail

    /// What a `Connection` connects to.
    const std::string& address() const { return address_; }

    /// Names the file for the ranks' trace, whatever they were given, unless `path` is empty.
    void trace_to(std::string path) { trace_collector_.set_own_path(std::move(path)); }

    /// Tells a standby what its rank knows of the trace.
    void set_trace_session(const TraceSession& session) { trace_collector_.set_session(session); }

    /// Whether ranks are connected whose last events a successor may be unable to add to the trace's file.
    bool expects_trace() const { return trace_collector_.serves_other_hosts() && !clients_.empty(); }

    /// `handler` is told when this coordinator has lost its quorum. The job may be going on under another.
    void on_outvoted(std::function<void()> handler) { on_outvoted_ = std::move(handler); }

    /// Call it whatever the status: ranks that wait for this one must hear that it will not come. `reason` follows
    /// "rank 3 ": "was killed by signal 9 (Killed)", "exited with status 3".
    void process_ended(int rank, const std::string& reason) { lose({rank, reason}); }

    /// As in `Coordinator`.
    void lose(RankLoss loss);
    void note_gone(const Gone& gone);
    void serve_one_job() { coordinator_.serve_one_job(); }

    /// Whether `rank` has been part of the running job: from its start, or since a set admitted it.
    bool has_admitted(int rank) const { return coordinator_.has_admitted(rank); }

    const RootCauseTracker& root_causes() const { return coordinator_.root_causes(); }

    /// Takes no more connections, and refuses with `fault` the ranks that wait for others to join.
    void stop_admitting(const Fault& fault);

    /// Ends the connections that are yet to say what they want, with `fault` if they can decrypt it.
    void dismiss_newcomers(const Fault& fault);

    /// Closes once the ranks have read what it has sent them, or after `limit`, which only a frozen rank takes.
    void hand_over(std::chrono::milliseconds limit = std::chrono::milliseconds(200));

    /// Drops all connections and takes no more. The calls above still work.
    void close();

private:
    struct Client;
    struct Frame;

    /// A completion handler that runs `action`, unless it was cancelled or the server has been closed.
    std::function<void(boost::system::error_code)> while_open(std::function<void()> action) const;

    void stop_serving();
    void report_shortage();
    void add_client(Descriptor socket);
    void await_bytes(const std::shared_ptr<Client>& client);

    /// Hands the coordinator what has come, in at most so many `reads`. Returns false at the end of the stream.
    bool read(Client& client, int reads);

    void decode(Client& client, std::string_view bytes);
    void dispatch(Client& client, Message message);
    TraceCollector::Reply reply_to(const Client& client);
    void apply_effects();
    void schedule_tick();

    boost::asio::io_context& context_;
    std::size_t size_;
    Coordinator coordinator_;
    TraceCollector trace_collector_;
    EvictionHandler on_evicted_;
    std::function<void()> on_outvoted_;
    std::string address_;
    std::string key_;
    std::shared_ptr<Acceptor> acceptor_;
    boost::asio::steady_timer timer_{context_};
    std::optional<ControlTime> next_tick_;
    std::map<ClientId, std::shared_ptr<Client>> clients_;
    ClientId next_id_ = 0;
    bool has_complained_ = false;
    std::shared_ptr<bool> is_closed_ =
        std::make_shared<bool>();  ///< Shared with handlers, which may outlive the server.
};

}  // namespace tutti::detail
