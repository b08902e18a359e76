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
#include "control/key.hpp"
#include "control/socket.hpp"

namespace tutti::detail {

using std::chrono::milliseconds;

struct Connection::State {
    Descriptor socket{};
    ContactInfo contact{};
    Endpoint peer = Endpoint::local_end(socket.get());  ///< Until the other end has spoken.
    Handshake handshake{contact.key};
    bool is_proven = false;
    std::string withheld{};  ///< Until then.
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
        if (!is_proven) {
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

    bool has_answered() const { return !handshake.rank_challenge.empty(); }

    void shake_hands(const Message& message) {
        if (const auto* challenge = std::get_if<Challenge>(&message); challenge != nullptr && !has_answered()) {
            if (!contact.job.empty() && !challenge->job.empty() && challenge->job != contact.job)
                throw Error(Errc::invalid_argument, "it is another job's: give each job an address of its own");
            peer = Endpoint::remote_end(socket.get()).value_or(peer);
            handshake.job = challenge->job;
            handshake.coordinator_challenge = challenge->challenge;
            handshake.rank_challenge = random_key();
            unsent = encode(Proof{handshake.rank_challenge, handshake.proof(Handshake::Prover::rank)});
            return;
        }
        if (const auto* refused = std::get_if<Refused>(&message)) {
            throw Error(Errc::invalid_argument, fmt::format("it answered {}", quote(refused->fault.message)));
        }
        const auto* proof = std::get_if<Proof>(&message);
        if (proof == nullptr || !has_answered() || !handshake.is_proof(Handshake::Prover::coordinator, proof->proof)) {
            throw Error(Errc::invalid_argument, "it does not know the job's key");
        }
        is_proven = true;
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
        if (!is_proven) throw Error(Errc::peer_lost, "the connection was closed");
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
    const std::vector<int> culprits(contact.is_in_rank_zero ? 1 : 0, 0);
    const char* const holder = contact.is_in_rank_zero ? "rank 0" : "its `tutti run`";
    const Deadline deadline(timeout);

    for (milliseconds pause = 5ms;; pause = std::min(2 * pause, 500ms)) {
        std::string cause;
        bool is_listening = false;
        std::optional<Error> refusal;
        for (const Address& address : addresses) {
            std::unique_ptr<Connection> connection;
            try {
                Descriptor socket = connect_to(address, std::clamp<milliseconds>(deadline.left(), 100ms, 3s));
                connection = std::make_unique<Connection>(std::move(socket), contact);
                State& state = *connection->state_;
                // Another program that is silent at one address must leave time for the others.
                const milliseconds limit =
                    addresses.size() > 1 ? std::min<milliseconds>(deadline.left(), 5s) : deadline.left();
                if (state.exchange_until([&] { return state.is_proven; }, std::max(limit, 100ms))) return connection;
                is_listening = true;
                cause = "what listens there is silent";
            } catch (const Error& error) {
                if (connection || cause.empty()) cause = error.what();
                if (contact.has_candidates && !(connection && connection->state_->has_answered())) continue;
                is_listening |= connection != nullptr;
                if (error.code() == Errc::peer_lost || refusal) continue;
                refusal.emplace(error.code(),
                                fmt::format("cannot join the coordinator at {}: {}", address.text(), error.what()));
            }
        }
        if (refusal) throw Error(*refusal);
        const std::string problem = fmt::format("cannot reach the coordinator at {} ({})", contact.address, cause);
        if (contact.has_started && !is_listening) {
            throw Error(Errc::peer_lost, fmt::format("{}: {} has ended, or is in another network", problem, holder),
                        culprits);
        }
        if (deadline.has_passed()) {
            throw Error(
                Errc::timeout,
                fmt::format("{}: {} did not start within {}, or the address is wrong, or a firewall is in the way",
                            problem, holder, duration_text(timeout)),
                culprits);
        }
        std::this_thread::sleep_for(pause);
    }
}

void Connection::send(const Message& message) {
    post(message);
    flush();
}

void Connection::post(const Message& message) {
    if (state_->is_proven) {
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

bool Connection::was_refused() const noexcept { return state_->was_refused; }

}  // namespace tutti::detail
