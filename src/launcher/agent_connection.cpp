#include "launcher/agent_connection.hpp"

#include <tutti/error.hpp>

#include <netinet/in.h>
#include <netinet/tcp.h>
#include <sys/socket.h>

#include <boost/asio/write.hpp>

#include <algorithm>

#include "control/key.hpp"
#include "control/serialize.hpp"
#include "control/socket.hpp"

namespace tutti::detail {

namespace {

Descriptor with_keep_alive(Descriptor socket, std::chrono::milliseconds liveness) {
    const auto limit = std::min<std::chrono::milliseconds>(liveness, std::chrono::hours(24));
    const auto interval = static_cast<int>(std::chrono::ceil<std::chrono::seconds>(limit / 8).count());
    set_option(socket, SOL_SOCKET, SO_KEEPALIVE, 1);
    set_option(socket, IPPROTO_TCP, TCP_KEEPIDLE, std::max(interval, 1));
    set_option(socket, IPPROTO_TCP, TCP_KEEPINTVL, std::max(interval, 1));
    set_option(socket, IPPROTO_TCP, TCP_USER_TIMEOUT, static_cast<int>(limit.count()));
    return socket;
}

}  // namespace

AgentConnection::AgentConnection(boost::asio::io_context& loop, Descriptor socket, std::chrono::milliseconds liveness)
    : local_end_(Endpoint::local_end(socket.get())),
      socket_(loop, with_keep_alive(std::move(socket), liveness).release()),
      cipher_(given_key(), Cipher::Role::launcher) {}

void AgentConnection::listen(MessageHandler on_message, BreakHandler on_break) {
    on_message_ = std::move(on_message);
    on_break_ = std::move(on_break);
    await_bytes();
}

void AgentConnection::send(const LauncherMessage& message) {
    cipher_.encrypt(frame_of(serialize(message)));
    write();
}

void AgentConnection::close() {
    boost::system::error_code ignored;
    std::ignore = socket_.close(ignored);
}

void AgentConnection::write() {
    boost::system::error_code ignored;
    boost::asio::write(socket_, boost::asio::buffer(cipher_.output()), ignored);
    cipher_.output().clear();
}

void AgentConnection::await_bytes() {
    socket_.async_read_some(boost::asio::buffer(bytes_),
                            [this, self = shared_from_this()](auto error, std::size_t size) {
                                if (!socket_.is_open()) return;
                                if (error == boost::asio::error::eof || error == boost::asio::error::connection_reset)
                                    return break_off(closed_by_other_end);
                                if (error) return break_off(error.message());
                                try {
                                    take({bytes_.data(), size});
                                } catch (const Error& failure) {
                                    break_off(failure.what());
                                }
                                if (socket_.is_open()) await_bytes();
                            });
}

void AgentConnection::take(std::string_view bytes) {
    decoder_.append(cipher_.decrypt(bytes));
    write();  // the cipher's answer, and the messages that have waited for the other end
    for (std::optional<std::string_view> body; socket_.is_open() && (body = decoder_.next_body());) {
        on_message_(deserialize<LauncherMessage>(*body));
    }
}

void AgentConnection::break_off(std::string_view cause) {
    close();
    on_break_(cause);
}

}  // namespace tutti::detail
