#include "control/connection.hpp"

#include <poll.h>
#include <sys/socket.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <deque>
#include <thread>

#include "base/deadline.hpp"
#include "base/text.hpp"
#include "control/cipher.hpp"
#include "control/codec.hpp"
#include "control/connecting.hpp"
#include "control/socket.hpp"

namespace tutti::detail {

using std::chrono::milliseconds;

struct Connection::State {
    Descriptor socket{};
    ContactInfo contact{};
    Endpoint peer = Endpoint::local_end(socket.get());  ///< Until the other end has spoken.
    RankHandshake handshake{contact};
    std::string withheld{};  ///< Until the key is proved.
    Cipher cipher{contact.key, Cipher::Role::rank};
    std::string& unsent = cipher.output();
    Decoder decoder{largest_unproven_body};
    std::deque<Message> unread{};
    bool gone = false;
    bool was_refused = false;
    std::string protocol_error{};  ///< Why this end has given up on what comes, if it has.

    void write() {
        while (!gone && !unsent.empty()) {
            const ssize_t count = ::send(socket.get(), unsent.data(), unsent.size(), MSG_NOSIGNAL);
            if (count >= 0) {
                unsent.erase(0, static_cast<std::size_t>(count));
            } else if (errno == EAGAIN) {
                return;
            } else if (errno != EINTR) {
                read();  // its last message may say why it went
                gone = true;
            }
        }
    }

    void read() {
        std::array<char, 16384> bytes;
        while (!gone) {
            const ssize_t count = ::recv(socket.get(), bytes.data(), bytes.size(), 0);
            if (count > 0) {
                take({bytes.data(), static_cast<std::size_t>(count)});
            } else if (count < 0 && errno == EAGAIN) {
                break;
            } else if (count == 0 || errno != EINTR) {
                was_refused = count < 0 && errno == ECONNREFUSED;
                gone = true;
            }
        }
    }

    void take(std::string_view bytes) {
        if (!handshake.is_proven()) {
            decoder.append(bytes);
            while (auto message = decoder.next()) shake_hands(*message);
            return;
        }
        try {
            decoder.append(cipher.decrypt(bytes));
            while (auto message = decoder.next()) unread.push_back(std::move(*message));
        } catch (const Error& error) {
            protocol_error = error.what();
            gone = true;
            ::shutdown(socket.get(), SHUT_RDWR);
        }
    }

    void shake_hands(const Message& message) {
        if (const std::optional<Proof> answer = handshake.take(message)) {
            peer = Endpoint::remote_end(socket.get()).value_or(peer);
            unsent = encode(*answer);
            return;
        }
        decoder = Decoder();  // nothing vouches for the bytes that came along with the proof
        if (!withheld.empty()) cipher.encrypt(std::exchange(withheld, {}));
    }

    /// Reads and writes until `is_done()`, or returns false after `timeout`.
    bool exchange_until(const auto& is_done, milliseconds timeout) {
        for (const Deadline deadline(timeout); !is_done();) {
            read();
            write();
            if (is_done()) break;
            throw_if_exhausted();
            if (deadline.has_passed()) return false;
            wait(deadline);
        }
        return true;
    }

    /// Returns when there may be something to do, which can be sooner than `deadline`.
    void wait(const Deadline& deadline) const {
        pollfd request{socket.get(), static_cast<short>(unsent.empty() ? POLLIN : POLLIN | POLLOUT), 0};
        const int status = ::poll(&request, 1, deadline.left_for_poll());
        if (status < 0 && errno != EINTR) throw_errno("wait for the coordinator");
    }

    void throw_if_exhausted() const {
        if (!unread.empty() || !gone) return;
        if (!handshake.is_proven()) throw Error(Errc::peer_lost, "the connection was closed");
        if (!protocol_error.empty())
            throw Error(Errc::peer_lost, "the connection to the coordinator has failed: " + protocol_error);
        if (contact.is_in_rank_zero) throw Error(Errc::peer_lost, "the job cannot start: rank 0 has ended", {0});
        throw Error(Errc::peer_lost, "the coordinator is gone: `tutti run` has ended, or has dropped this rank");
    }
};

Connection::Connection(Descriptor socket, ContactInfo contact)
    : state_(new State{std::move(socket), std::move(contact)}) {
    if (is_of_another_user(descriptor())) throw Error(Errc::invalid_argument, "it belongs to another user");
}

Connection::~Connection() = default;

std::unique_ptr<Connection> Connection::connect(const ContactInfo& contact, milliseconds timeout) {
    using namespace std::chrono_literals;
    const std::vector<Address> addresses = Address::parse_list(contact.address, quote(contact.address));
    const Deadline deadline(timeout);
    for (ConnectAttempts attempts(contact, timeout);;) {
        for (const Address& address : addresses) {
            std::unique_ptr<Connection> connection;
            try {
                Descriptor socket = connect_to(address, std::clamp<milliseconds>(deadline.left(), 100ms, 3s));
                connection = std::make_unique<Connection>(std::move(socket), contact);
                State& state = *connection->state_;
                // Another program that is silent at one address must leave time for the others.
                const milliseconds limit =
                    addresses.size() > 1 ? std::min<milliseconds>(deadline.left(), 5s) : deadline.left();
                if (state.exchange_until([&] { return state.handshake.is_proven(); }, std::max(limit, 100ms)))
                    return connection;
                attempts.note_silence();
            } catch (const Error& error) {
                using enum ConnectAttempts::Stage;
                const bool has_answered = connection && connection->state_->handshake.has_answered();
                attempts.note_failure(address, error, has_answered ? answered : connection ? connected : dialled);
            }
        }
        std::this_thread::sleep_for(attempts.end_round(deadline.has_passed()));
    }
}

void Connection::send(const Message& message) {
    post(message);
    flush();
}

void Connection::post(const Message& message) {
    if (state_->handshake.is_proven()) {
        state_->cipher.encrypt(encode(message));
        state_->write();
    } else {
        state_->withheld += encode(message);
    }
}

bool Connection::flush() {
    if (!state_->cipher.is_ready()) state_->read();
    state_->write();
    state_->throw_if_exhausted();
    return state_->unsent.empty();
}

std::optional<Message> Connection::receive(milliseconds timeout) {
    if (!state_->exchange_until([&] { return !state_->unread.empty(); }, timeout)) return std::nullopt;
    Message message = std::move(state_->unread.front());
    state_->unread.pop_front();
    return message;
}

int Connection::descriptor() const noexcept { return state_->socket.get(); }

const ContactInfo& Connection::contact() const noexcept { return state_->contact; }

const Endpoint& Connection::peer() const noexcept { return state_->peer; }

bool Connection::is_idle() const noexcept { return state_->unsent.empty() && state_->unread.empty(); }

bool Connection::can_encrypt() const noexcept { return state_->cipher.is_ready(); }

bool Connection::was_refused() const noexcept { return state_->was_refused; }

}  // namespace tutti::detail
