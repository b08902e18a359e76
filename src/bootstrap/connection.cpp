#include "bootstrap/connection.hpp"

#include <poll.h>
#include <sys/socket.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <deque>

#include "bootstrap/codec.hpp"
#include "bootstrap/socket.hpp"

namespace tutti::detail {

using std::chrono::milliseconds;

struct Connection::State {
    Descriptor socket{};
    std::string unsent{};
    Decoder decoder{};
    std::deque<Message> unread{};
    bool gone = false;

    void write() {
        while (!gone && !unsent.empty()) {
            const ssize_t count = ::send(socket.get(), unsent.data(), unsent.size(), MSG_NOSIGNAL);
            if (count >= 0) {
                unsent.erase(0, static_cast<std::size_t>(count));
            } else if (errno == EAGAIN) {
                return;
            } else if (errno != EINTR) {
                read();  // its last words may say why it went
                gone = true;
            }
        }
    }

    void read() {
        std::array<char, 16384> bytes;
        while (!gone) {
            const ssize_t count = ::recv(socket.get(), bytes.data(), bytes.size(), 0);
            if (count > 0) {
                decoder.append({bytes.data(), static_cast<std::size_t>(count)});
            } else if (count < 0 && errno == EAGAIN) {
                break;
            } else if (count == 0 || errno != EINTR) {
                gone = true;
            }
        }
        while (auto message = decoder.next()) unread.push_back(std::move(*message));
    }

    /// Returns when there may be something to do, which can be sooner than `patience`.
    void wait(milliseconds patience) const {
        constexpr milliseconds longest = std::chrono::hours(1);
        pollfd request{socket.get(), static_cast<short>(unsent.empty() ? POLLIN : POLLIN | POLLOUT), 0};
        const int status = ::poll(&request, 1, static_cast<int>(std::min(patience, longest).count()));
        if (status < 0 && errno != EINTR) throw_errno("wait for the coordinator");
    }

    void throw_if_exhausted() const {
        if (gone && unread.empty()) {
            throw Error(Errc::peer_lost, "the coordinator is gone: `tutti run` has ended, or has dropped this rank");
        }
    }
};

Connection::Connection(const std::string& address) : state_(std::make_unique<State>()) {
    state_->socket = connect_to(address);
}

Connection::~Connection() = default;

void Connection::send(const Message& message) {
    state_->unsent += encode(message);
    flush();
}

bool Connection::flush() {
    state_->write();
    state_->throw_if_exhausted();
    return state_->unsent.empty();
}

std::optional<Message> Connection::receive(milliseconds patience) {
    const auto start = std::chrono::steady_clock::now();
    while (state_->unread.empty()) {
        state_->write();
        state_->read();
        state_->throw_if_exhausted();
        if (!state_->unread.empty()) break;

        const auto waited = std::chrono::floor<milliseconds>(std::chrono::steady_clock::now() - start);
        if (waited >= patience) return std::nullopt;
        state_->wait(patience - waited);
    }
    Message message = std::move(state_->unread.front());
    state_->unread.pop_front();
    return message;
}

int Connection::descriptor() const noexcept { return state_->socket.get(); }

}  // namespace tutti::detail
