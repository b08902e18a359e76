#include "bootstrap/coordinator_server.hpp"

#include <boost/asio/generic/stream_protocol.hpp>
#include <boost/asio/io_context.hpp>
#include <boost/asio/posix/stream_descriptor.hpp>
#include <boost/asio/steady_timer.hpp>

#include <array>
#include <deque>
#include <map>

#include "base/log.hpp"
#include "bootstrap/codec.hpp"
#include "bootstrap/coordinator/coordinator.hpp"
#include "bootstrap/socket.hpp"

namespace tutti::detail {

namespace {

namespace asio = boost::asio;
using boost::system::error_code;
using Socket = asio::generic::stream_protocol::socket;

CoordinatorTime now() { return std::chrono::steady_clock::now().time_since_epoch(); }

/// A message on its way. All its receivers share it.
struct Frame {
    std::string bytes;
    bool is_last;

    static std::shared_ptr<const Frame> of(const Message& message) {
        const bool ends = std::holds_alternative<Refused>(message) || std::holds_alternative<Farewell>(message);
        try {
            return std::make_shared<Frame>(Frame{encode(message), ends});
        } catch (const Error& error) {
            return std::make_shared<Frame>(Frame{encode(Refused{{error.code(), error.what()}}), true});
        }
    }
};

/// One connection. It stays open until the other end closes it, so that its last frame is sure to arrive.
struct Client {
    ClientId id;
    Socket socket;
    Decoder decoder{};
    std::deque<std::shared_ptr<const Frame>> unsent{};
    std::size_t written = 0;    ///< Of the first unsent frame.
    bool is_dismissed = false;  ///< Its last frame is queued, and what it sends is dropped.
};

void close_socket(Client& client) {
    error_code ignored;
    std::ignore = client.socket.close(ignored);
}

void write(const std::shared_ptr<Client>& client) {
    error_code error;
    while (!client->unsent.empty() && !error) {
        const std::string& bytes = client->unsent.front()->bytes;
        client->written += client->socket.write_some(asio::buffer(bytes) + client->written, error);
        if (client->written < bytes.size()) continue;
        client->unsent.pop_front();
        client->written = 0;
    }
    if (error == asio::error::would_block) {
        client->socket.async_wait(Socket::wait_write, [client](error_code) { write(client); });
    } else if (error) {
        client->unsent.clear();  // its reader will see the end of the stream
        client->written = 0;
    } else if (client->is_dismissed) {
        ::shutdown(client->socket.native_handle(), SHUT_WR);
    }
}

void send(const std::shared_ptr<Client>& client, const std::shared_ptr<const Frame>& frame) {
    if (client->is_dismissed) return;
    client->is_dismissed = frame->is_last;
    client->unsent.push_back(frame);
    if (client->unsent.size() == 1) write(client);
}

}  // namespace

class CoordinatorServer::State : public std::enable_shared_from_this<State> {
public:
    State(asio::io_context& context, int size, SilenceHandler on_silent)
        : coordinator_(size), on_silent_(std::move(on_silent)), listener_(context), retry_(context), timer_(context) {
        Descriptor listener = listen_at(address_);
        listener_.assign(listener.get());
        std::ignore = listener.release();
    }

    const std::string& address() const { return address_; }
    const Blame& blame() const { return coordinator_.blame(); }

    void await_clients() {
        listener_.async_wait(Listener::wait_read, while_open([this] { accept(); }));
    }

    void process_ended(int rank, const std::string& reason) {
        // What it said before it ended comes first. The end of its stream can wait: `reason` says more.
        if (const auto id = coordinator_.client_of(rank); id && clients_.contains(*id)) read(clients_.at(*id));
        coordinator_.process_ended(rank, reason, now());
        apply_effects();
    }

    void close() {
        is_closed_ = true;
        error_code ignored;
        std::ignore = listener_.close(ignored);
        for (const auto& [id, client] : std::exchange(clients_, {})) close_socket(*client);
        retry_.cancel();
        timer_.cancel();
    }

private:
    using Listener = asio::posix::stream_descriptor;

    /// A completion handler that keeps this object alive, and runs `action` unless it was cancelled.
    std::function<void(error_code)> while_open(std::function<void()> action) {
        return [self = shared_from_this(), action = std::move(action)](error_code error) {
            if (error != asio::error::operation_aborted && !self->is_closed_) action();
        };
    }

    // Not Asio's acceptor, whose sockets would leak into the processes that the launcher starts.
    void accept() {
        try {
            while (Descriptor socket = accept_from(listener_.native_handle())) welcome(std::move(socket));
            await_clients();
        } catch (const std::runtime_error& error) {
            if (!std::exchange(has_complained_, true)) log(error.what());
            retry_.expires_after(std::chrono::milliseconds(100));
            retry_.async_wait(while_open([this] { accept(); }));
        }
    }

    void welcome(Descriptor socket) {
        const auto client = std::make_shared<Client>(Client{next_id_++, Socket(listener_.get_executor())});
        client->socket.assign({AF_UNIX, 0}, socket.get());
        std::ignore = socket.release();
        client->socket.non_blocking(true);
        if (is_same_user(client->socket.native_handle())) {
            clients_[client->id] = client;
            await_bytes(client);
        } else {
            send(client, Frame::of(Refused{{Errc::system, "the job belongs to another user"}}));
        }
    }

    void await_bytes(const std::shared_ptr<Client>& client) {
        client->socket.async_wait(Socket::wait_read, while_open([this, client] { serve(client); }));
    }

    void serve(const std::shared_ptr<Client>& client) {
        if (read(client)) {
            await_bytes(client);
        } else {
            close_socket(*client);
            clients_.erase(client->id);
            coordinator_.disconnect(client->id, now());
        }
        apply_effects();
    }

    /// Hands the coordinator what has come. Returns false at the end of the stream.
    bool read(const std::shared_ptr<Client>& client) {
        std::array<char, 16384> bytes;
        error_code error;
        while (!error) {
            const std::size_t count = client->socket.read_some(asio::buffer(bytes), error);
            if (!client->is_dismissed) decode(client, {bytes.data(), count});
        }
        return error == asio::error::would_block;
    }

    void decode(const std::shared_ptr<Client>& client, std::string_view bytes) {
        client->decoder.append(bytes);
        try {
            while (auto message = client->decoder.next()) coordinator_.receive(client->id, std::move(*message), now());
        } catch (const Error& error) {
            send(client, Frame::of(Refused{{error.code(), std::string("at the coordinator: ") + error.what()}}));
            coordinator_.disconnect(client->id, now());
        }
    }

    void apply_effects() {
        Effects effects = coordinator_.take_effects();
        if (is_closed_) return;
        for (const Delivery& delivery : effects.deliveries) {
            const auto frame = Frame::of(delivery.message);
            for (const ClientId id : delivery.clients) {
                if (const auto entry = clients_.find(id); entry != clients_.end()) send(entry->second, frame);
            }
        }
        schedule_tick();
        // Last, because the handler may call back into this object.
        for (Silence& silence : effects.silences) {
            if (on_silent_) on_silent_(silence.rank, std::move(silence.reason));
        }
    }

    void schedule_tick() {
        const auto interval = coordinator_.tick_interval();
        if (!interval || (next_tick_ && *next_tick_ <= now() + *interval)) return;
        next_tick_ = now() + *interval;
        timer_.expires_after(*interval);
        timer_.async_wait(while_open([this] {
            next_tick_.reset();
            coordinator_.tick(now());
            apply_effects();
        }));
    }

    Coordinator coordinator_;
    SilenceHandler on_silent_;
    std::string address_ = random_address();
    Listener listener_;
    asio::steady_timer retry_;
    asio::steady_timer timer_;
    std::optional<CoordinatorTime> next_tick_;
    std::map<ClientId, std::shared_ptr<Client>> clients_;
    ClientId next_id_ = 0;
    bool has_complained_ = false;
    bool is_closed_ = false;
};

CoordinatorServer::CoordinatorServer(boost::asio::io_context& context, int size, SilenceHandler on_silent)
    : state_(std::make_shared<State>(context, size, std::move(on_silent))) {
    state_->await_clients();
}

// NOLINTNEXTLINE(bugprone-exception-escape): cancelling a timer has no way to fail
CoordinatorServer::~CoordinatorServer() { close(); }

std::string CoordinatorServer::address() const { return state_->address(); }

void CoordinatorServer::process_ended(int rank, const std::string& reason) { state_->process_ended(rank, reason); }

const std::vector<int>& CoordinatorServer::suspects() const { return state_->blame().suspects(); }

std::optional<Fault> CoordinatorServer::first_fault() const { return state_->blame().first_fault(); }

void CoordinatorServer::close() { state_->close(); }

}  // namespace tutti::detail
