#pragma once

#include <boost/asio/io_context.hpp>
#include <boost/asio/posix/stream_descriptor.hpp>

#include <array>
#include <chrono>
#include <functional>
#include <memory>
#include <string_view>

#include "base/descriptor.hpp"
#include "control/cipher.hpp"
#include "control/codec.hpp"
#include "control/network.hpp"
#include "launcher/messages.hpp"

namespace tutti::detail {

/// A TCP connection between a leader and an agent that have proved the key to each other. It lives until it closes or
/// breaks. It is apart from ssh so that a slow reader of the output delays no message. Messages are encrypted under the
/// job's key, which every launcher has in TUTTI_KEY for its ranks.
class AgentConnection : public std::enable_shared_from_this<AgentConnection> {
public:
    using MessageHandler = std::function<void(const LauncherMessage& message)>;
    using BreakHandler = std::function<void(std::string_view cause)>;

    static constexpr std::string_view closed_by_other_end = "it has ended";

    /// It breaks if the other host is cut off for `liveness`. The kernels check that, so a job may be suspended.
    AgentConnection(boost::asio::io_context& loop, Descriptor socket, std::chrono::milliseconds liveness);

    /// Call it once.
    void listen(MessageHandler on_message, BreakHandler on_break);

    /// The messages that an end can leave unread all fit in the socket's buffer, so it does not wait. A failure goes to
    /// the `BreakHandler`.
    void send(const LauncherMessage& message);

    /// No handler is called after this.
    void close();

    const Endpoint& local_end() const { return local_end_; }

private:
    void write();
    void await_bytes();
    void take(std::string_view bytes);
    void break_off(std::string_view cause);

    Endpoint local_end_;
    boost::asio::posix::stream_descriptor socket_;
    Cipher cipher_;
    std::array<char, 4096> bytes_{};
    Decoder decoder_;
    MessageHandler on_message_;
    BreakHandler on_break_;
};

}  // namespace tutti::detail
