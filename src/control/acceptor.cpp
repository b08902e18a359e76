#include "control/acceptor.hpp"

#include <array>
#include <cerrno>

#include "base/log.hpp"
#include "base/run_timer.hpp"
#include "base/text.hpp"
#include "control/codec.hpp"
#include "control/connecting.hpp"
#include "control/key.hpp"
#include "control/socket.hpp"

namespace tutti::detail {

namespace {

std::string wrong_key_advice() {
    return fmt::format(
        "give all ranks the same TUTTI_KEY, or give it to none and have the same ~/{} on all hosts, which needs a copy "
        "where they share no home folder",
        key_file_name);
}

}  // namespace

struct Acceptor::PendingConnection {
    PendingConnection(boost::asio::io_context& context, Descriptor connection) : socket(context), deadline(context) {
        socket.assign(connection.get());
        std::ignore = connection.release();
    }

    /// A new socket has room for these few bytes, and one that is broken will be found so by its reader.
    void tell(const Message& message) {
        const std::string frame = encode(message);
        ::send(socket.native_handle(), frame.data(), frame.size(), MSG_NOSIGNAL);
    }

    Stream socket;
    RunTimer deadline;
    std::string challenge = random_key();
    Decoder decoder{largest_unproven_body};
};

std::shared_ptr<Acceptor> Acceptor::open(boost::asio::io_context& context, SocketListener listener, Setup setup) {
    std::shared_ptr<Acceptor> acceptor(new Acceptor(context, std::move(setup)));
    acceptor->job_ = std::move(listener.job);
    for (Descriptor& socket : listener.sockets) {
        Stream& stream = acceptor->listeners_.emplace_back(context, socket.get());
        std::ignore = socket.release();
        acceptor->await_connections(stream);
    }
    return acceptor;
}

void Acceptor::close() {
    is_closed_ = true;
    listeners_.clear();
    while (!unproven_.empty()) drop(unproven_.front());
}

void Acceptor::await_connections(Stream& listener) {
    listener.async_wait(Stream::wait_read, [self = shared_from_this(), &listener](auto /*error*/) {
        if (!self->is_closed_) self->accept(listener);
    });
}

// One a turn, so that a flood cannot starve the job. Not with Asio's acceptor, whose sockets would leak into the
// processes that this one starts.
void Acceptor::accept(Stream& listener) {
    if (Descriptor socket = accept_from(listener.native_handle())) {
        send_challenge(std::move(socket));
    } else if (errno == EMFILE || errno == ENFILE || errno == ENOMEM || errno == ENOBUFS) {
        if (errno == EMFILE && unproven_.empty()) setup_.on_out_of_descriptors();
        const auto pause = std::make_shared<boost::asio::steady_timer>(context_, std::chrono::milliseconds(100));
        pause->async_wait([self = shared_from_this(), &listener, pause](auto /*error*/) {
            if (self->is_closed_) return;
            if (!self->unproven_.empty()) self->drop(self->unproven_.front());
            self->await_connections(listener);
        });
        return;
    }
    await_connections(listener);
}

void Acceptor::send_challenge(Descriptor socket) {
    const auto pending = std::make_shared<PendingConnection>(context_, std::move(socket));
    if (is_of_another_user(pending->socket.native_handle())) {
        return pending->tell(Refused{{Errc::system, "the job belongs to another user"}});
    }
    if (unproven_.size() >= setup_.most_unproven) drop(unproven_.front());
    unproven_.push_back(pending);
    pending->tell(Challenge{pending->challenge, job_});
    pending->deadline.expires_after(setup_.proof_timeout);
    pending->deadline.async_wait([self = shared_from_this(), pending](auto cancelled) {
        if (!cancelled) self->drop(pending);
    });
    await_proof(pending);
}

void Acceptor::await_proof(const std::shared_ptr<PendingConnection>& pending) {
    pending->socket.async_wait(Stream::wait_read, [self = shared_from_this(), pending](auto /*error*/) {
        if (!pending->socket.is_open()) return;
        try {
            self->check_proof(pending);
        } catch (const Error& error) {
            pending->tell(Refused{{error.code(), std::string("at the coordinator: ") + error.what()}});
            self->drop(pending);
        }
    });
}

void Acceptor::check_proof(const std::shared_ptr<PendingConnection>& pending) {
    std::array<char, 2 * largest_unproven_body> bytes;
    const ssize_t count = ::recv(pending->socket.native_handle(), bytes.data(), bytes.size(), 0);
    if (count == 0 || (count < 0 && errno != EAGAIN && errno != EINTR)) return drop(pending);
    if (count > 0) pending->decoder.append({bytes.data(), static_cast<std::size_t>(count)});
    const std::optional<Message> message = pending->decoder.next();
    if (!message) return await_proof(pending);

    const std::optional<Proof> answer = answer_proof(setup_.key, {pending->challenge, job_}, *message);
    if (!answer) {
        if (std::holds_alternative<Proof>(*message)) warn_of_wrong_key(*pending);
        throw Error(Errc::invalid_argument,
                    "the key is wrong: unless this address is another job's, " + wrong_key_advice());
    }
    pending->tell(*answer);
    Descriptor socket(pending->socket.release());
    drop(pending);
    setup_.on_proven(std::move(socket));
}

// Processes without the key must not be able to end the job, or to fill its log.
void Acceptor::warn_of_wrong_key(PendingConnection& pending) {
    constexpr std::size_t most_warnings = 4;
    const std::optional<Endpoint> source = Endpoint::remote_end(pending.socket.native_handle());
    const std::string host = source && !source->host().empty() ? source->host() : "this host";
    if (warned_of_.size() == most_warnings || !warned_of_.insert(host).second) return;
    log_warning(fmt::format("a process on {} was turned away because its key is wrong: if it belongs to this job, {}",
                            host, wrong_key_advice()));
}

void Acceptor::drop(std::shared_ptr<PendingConnection> pending) {
    boost::system::error_code ignored;
    std::ignore = pending->socket.close(ignored);
    pending->deadline.cancel();
    unproven_.remove(pending);
}

}  // namespace tutti::detail
