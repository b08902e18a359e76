#pragma once

#include <boost/asio/io_context.hpp>
#include <boost/asio/posix/stream_descriptor.hpp>
#include <boost/asio/steady_timer.hpp>

#include <chrono>
#include <functional>
#include <list>
#include <memory>
#include <set>
#include <string>

#include "control/listener.hpp"

namespace tutti::detail {

/// Accepts connections, and passes on those that prove the job's key. The others cost the job little: each has a short
/// time and a few bytes, and when there are too many the oldest goes. A rank that is dropped this way comes again.
class Acceptor : public std::enable_shared_from_this<Acceptor> {
public:
    struct Setup {
        std::string key{};
        std::size_t most_unproven = 0;
        std::chrono::milliseconds proof_timeout = std::chrono::seconds(10);
        std::function<void(Descriptor socket)> on_proven{};
        std::function<void()> on_out_of_descriptors{};  ///< And no unproven connection is left to give one up.
    };

    /// Use it from the thread that runs `context`, which has work until `close()`.
    static std::shared_ptr<Acceptor> open(boost::asio::io_context& context, SocketListener listener, Setup setup);

    /// No handler is called after this.
    void close();

private:
    using Stream = boost::asio::posix::stream_descriptor;
    struct PendingConnection;

    Acceptor(boost::asio::io_context& context, Setup setup) : context_(context), setup_(std::move(setup)) {}

    void await_connections(Stream& listener);
    void accept(Stream& listener);
    void send_challenge(Descriptor socket);
    void await_proof(const std::shared_ptr<PendingConnection>& pending);
    void check_proof(const std::shared_ptr<PendingConnection>& pending);
    void warn_of_wrong_key(PendingConnection& pending);
    void drop(std::shared_ptr<PendingConnection> pending);

    boost::asio::io_context& context_;
    Setup setup_;
    std::string job_;
    std::set<std::string> warned_of_;  ///< Hosts.
    std::list<Stream> listeners_;
    std::list<std::shared_ptr<PendingConnection>> unproven_;  ///< The oldest first.
    bool is_closed_ = false;
};

}  // namespace tutti::detail
