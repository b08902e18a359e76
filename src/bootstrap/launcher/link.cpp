#include "bootstrap/launcher/link.hpp"

#include <tutti/error.hpp>

#include <netinet/in.h>
#include <netinet/tcp.h>
#include <sys/socket.h>

#include <boost/asio/read.hpp>
#include <boost/asio/write.hpp>

#include <algorithm>

namespace tutti::detail {

namespace {

void keep_alive(int socket, std::chrono::milliseconds liveness) {
    const auto set = [&](int level, int option, int value) {
        checked(::setsockopt(socket, level, option, &value, sizeof value), "set up a socket");
    };
    const auto limit = std::min<std::chrono::milliseconds>(liveness, std::chrono::hours(24));
    const auto interval = static_cast<int>(std::chrono::ceil<std::chrono::seconds>(limit / 8).count());
    set(SOL_SOCKET, SO_KEEPALIVE, 1);
    set(IPPROTO_TCP, TCP_KEEPIDLE, std::max(interval, 1));
    set(IPPROTO_TCP, TCP_KEEPINTVL, std::max(interval, 1));
    set(IPPROTO_TCP, TCP_USER_TIMEOUT, static_cast<int>(limit.count()));
}

}  // namespace

NoteLink::NoteLink(boost::asio::io_context& loop, Descriptor socket, std::chrono::milliseconds liveness)
    : near_end_(Endpoint::near_end(socket.get())), socket_(loop, socket.release()) {
    keep_alive(socket_.native_handle(), liveness);
}

void NoteLink::listen(NoteHandler on_note, BreakHandler on_break) {
    on_note_ = std::move(on_note);
    on_break_ = std::move(on_break);
    await_note();
}

void NoteLink::send(const Note& note) {
    boost::system::error_code ignored;
    boost::asio::write(socket_, boost::asio::buffer(frame_of(note)), ignored);
}

void NoteLink::close() {
    boost::system::error_code ignored;
    std::ignore = socket_.close(ignored);
}

void NoteLink::await_note() {
    read(note_header_size, [this] {
        read(body_size(bytes_), [this] {
            on_note_(note_in(bytes_));
            if (socket_.is_open()) await_note();
        });
    });
}

void NoteLink::read(std::size_t size, std::function<void()> then) {
    bytes_.resize(size);
    const auto done = [this, self = shared_from_this(), then = std::move(then)](auto error, std::size_t /*size*/) {
        if (!socket_.is_open()) return;
        if (error == boost::asio::error::eof || error == boost::asio::error::connection_reset)
            return break_off(closed_by_other_end);
        if (error) return break_off(error.message());
        try {
            then();
        } catch (const Error& failure) {
            break_off(failure.what());
        }
    };
    boost::asio::async_read(socket_, boost::asio::buffer(bytes_), done);
}

void NoteLink::break_off(std::string_view cause) {
    close();
    on_break_(cause);
}

}  // namespace tutti::detail
