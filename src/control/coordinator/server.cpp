#include "control/coordinator/server.hpp"

#include <boost/asio/generic/stream_protocol.hpp>
#include <boost/asio/io_context.hpp>
#include <boost/asio/steady_timer.hpp>

#include <algorithm>
#include <array>
#include <deque>
#include <limits>
#include <map>

#include "base/log.hpp"
#include "base/text.hpp"
#include "control/acceptor.hpp"
#include "control/cipher.hpp"
#include "control/codec.hpp"
#include "control/coordinator/coordinator.hpp"
#include "control/coordinator/trace_collector.hpp"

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
    Cipher cipher;
    Decoder decoder{};
    std::deque<std::shared_ptr<const Frame>> unsent{};
    std::size_t encrypted = 0;  ///< Of the first unsent frame.
    bool awaits_room = false;
    bool is_dismissed = false;  ///< Its last frame is queued, and what it sends is dropped.
};

void close_socket(Client& client) {
    error_code ignored;
    std::ignore = client.socket.close(ignored);
}

/// One record at a time, so that a frame for many ranks is not in memory once for each.
void encrypt_more(Client& client) {
    const std::string_view rest = std::string_view(client.unsent.front()->bytes).substr(client.encrypted);
    client.cipher.encrypt(rest.substr(0, Cipher::largest_record));
    client.encrypted += Cipher::largest_record;
    if (rest.size() > Cipher::largest_record) return;
    client.unsent.pop_front();
    client.encrypted = 0;
}

bool has_output(const Client& client) { return !client.unsent.empty() || !client.cipher.output().empty(); }

void write(const std::shared_ptr<Client>& client) {
    if (client->awaits_room) return;
    std::string& output = client->cipher.output();
    error_code error;
    while (has_output(*client) && !error) {
        if (output.empty()) encrypt_more(*client);
        output.erase(0, client->socket.write_some(asio::buffer(output), error));
    }
    if (error == asio::error::would_block) {
        client->awaits_room = true;
        client->socket.async_wait(Socket::wait_write, [client](error_code) {
            client->awaits_room = false;
            write(client);
        });
    } else if (error) {
        client->unsent.clear();  // its reader will see the end of the stream
        client->encrypted = 0;
        output.clear();
    } else if (client->is_dismissed) {
        ::shutdown(client->socket.native_handle(), SHUT_WR);
    }
}

void send(const std::shared_ptr<Client>& client, const std::shared_ptr<const Frame>& frame) {
    if (client->is_dismissed) return;
    client->is_dismissed = frame->is_last;
    client->unsent.push_back(frame);
    write(client);
}

}  // namespace

class CoordinatorServer::State : public std::enable_shared_from_this<State> {
public:
    State(asio::io_context& context, int size, int spare, SilenceHandler on_silent)
        : context_(context),
          size_(size),
          coordinator_(size, spare),
          on_silent_(std::move(on_silent)),
          timer_(context) {}

    void open(SocketListener listener, std::string key) {
        constexpr std::size_t most_strangers = 64;
        address_ = listener.address;
        key_ = std::move(key);
        trace_to({});
        acceptor_ = Acceptor::open(context_, std::move(listener),
                                   {.key = key_,
                                    .most_unproven = size_ + most_strangers,
                                    .on_proven = [this](Descriptor socket) { welcome(std::move(socket)); },
                                    .on_out_of_descriptors = [this] { report_shortage(); }});
    }

    void trace_to(std::string path) { trace_collector_ = TraceCollector(std::move(path), address_.starts_with('@')); }

    const std::string& address() const { return address_; }
    const Blame& blame() const { return coordinator_.blame(); }

    bool has_admitted(int rank) const { return coordinator_.has_admitted(rank); }

    bool has_ranks() const {
        return std::ranges::any_of(
            clients_, [](const auto& entry) { return !entry.second->is_dismissed || has_output(*entry.second); });
    }

    std::vector<int> descriptors() const {
        std::vector<int> sockets = acceptor_->descriptors();
        for (const auto& [id, client] : clients_) sockets.push_back(client->socket.native_handle());
        return sockets;
    }

    void stop_admitting(const Fault& fault) {
        acceptor_->close();
        coordinator_.refuse_starts(fault);
        apply_effects();
    }

    void process_ended(int rank, const std::string& reason) {
        // What it said before it ended comes first. The end of its stream can wait: `reason` says more.
        if (const auto id = coordinator_.client_of(rank); id && clients_.contains(*id))
            read(clients_.at(*id), std::numeric_limits<int>::max());
        coordinator_.process_ended(rank, reason, now());
        apply_effects();
    }

    void close() {
        is_closed_ = true;
        acceptor_->close();
        for (const auto& [id, client] : std::exchange(clients_, {})) close_socket(*client);
        timer_.cancel();
    }

private:
    /// A completion handler that keeps this object alive, and runs `action` unless it was cancelled.
    std::function<void(error_code)> while_open(std::function<void()> action) {
        return [self = shared_from_this(), action = std::move(action)](error_code error) {
            if (error != asio::error::operation_aborted && !self->is_closed_) action();
        };
    }

    void report_shortage() {
        const std::size_t absent = size_ - std::min(clients_.size(), size_);
        if (absent == 0 || std::exchange(has_complained_, true)) return;
        const std::string message =
            descriptor_shortage(fmt::format("the coordinator of {} ranks", size_), descriptor_limit() + absent);
        log_error(message);
        coordinator_.refuse_starts({Errc::system, "the job cannot start: " + message});
        apply_effects();
    }

    void welcome(Descriptor socket) {
        const auto client =
            std::make_shared<Client>(Client{next_id_++, Socket(context_), {key_, Cipher::Role::coordinator}});
        client->socket.assign({AF_UNSPEC, 0}, socket.get());
        std::ignore = socket.release();
        client->socket.non_blocking(true);
        clients_[client->id] = client;
        await_bytes(client);
    }

    void await_bytes(const std::shared_ptr<Client>& client) {
        client->socket.async_wait(Socket::wait_read, while_open([this, client] { serve(client); }));
    }

    void serve(const std::shared_ptr<Client>& client) {
        constexpr int fair_share = 16;  // a rank that sends its trace must not keep the others' heartbeats waiting
        if (read(client, fair_share)) {
            await_bytes(client);
        } else {
            close_socket(*client);
            clients_.erase(client->id);
            coordinator_.disconnect(client->id, now());
        }
        apply_effects();
    }

    /// Hands the coordinator what has come, in at most so many `reads`. Returns false at the end of the stream.
    bool read(const std::shared_ptr<Client>& client, int reads) {
        std::array<char, 16384> bytes;
        error_code error;
        while (!error && reads-- > 0) {
            const std::size_t count = client->socket.read_some(asio::buffer(bytes), error);
            if (!client->is_dismissed) decode(client, {bytes.data(), count});
        }
        return !error || error == asio::error::would_block;
    }

    void decode(const std::shared_ptr<Client>& client, std::string_view bytes) {
        try {
            client->decoder.append(client->cipher.decrypt(bytes));
            write(client);  // the cipher's answer
            while (auto message = client->decoder.next()) dispatch(client, std::move(*message));
        } catch (const Error& error) {
            send(client, Frame::of(Refused{{error.code(), std::string("at the coordinator: ") + error.what()}}));
            coordinator_.disconnect(client->id, now());
        }
    }

    void dispatch(const std::shared_ptr<Client>& client, Message message) {
        if (const auto* events = std::get_if<TraceEvents>(&message)) return trace_collector_.take(*events);
        if (const auto* query = std::get_if<TraceQuery>(&message))
            return send(client, Frame::of(trace_collector_.answer(*query)));
        if (std::holds_alternative<Heartbeat>(message)) send(client, Frame::of(message));
        coordinator_.receive(client->id, std::move(message), now());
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

    asio::io_context& context_;
    std::size_t size_;
    Coordinator coordinator_;
    TraceCollector trace_collector_{{}, false};
    SilenceHandler on_silent_;
    std::string address_;
    std::string key_;
    std::shared_ptr<Acceptor> acceptor_;
    asio::steady_timer timer_;
    std::optional<CoordinatorTime> next_tick_;
    std::map<ClientId, std::shared_ptr<Client>> clients_;
    ClientId next_id_ = 0;
    bool has_complained_ = false;
    bool is_closed_ = false;
};

CoordinatorServer::CoordinatorServer(boost::asio::io_context& context, int size, SocketListener listener,
                                     std::string key, SilenceHandler on_silent, int spare)
    : state_(std::make_shared<State>(context, size, spare, std::move(on_silent))) {
    state_->open(std::move(listener), std::move(key));
}

// NOLINTNEXTLINE(bugprone-exception-escape): cancelling a timer has no way to fail
CoordinatorServer::~CoordinatorServer() { close(); }

std::string CoordinatorServer::address() const { return state_->address(); }

void CoordinatorServer::trace_to(std::string path) { state_->trace_to(std::move(path)); }

void CoordinatorServer::process_ended(int rank, const std::string& reason) { state_->process_ended(rank, reason); }

bool CoordinatorServer::has_admitted(int rank) const { return state_->has_admitted(rank); }

std::optional<Fault> CoordinatorServer::first_fault() const { return state_->blame().first_fault(); }

const Blame& CoordinatorServer::blame() const { return state_->blame(); }

void CoordinatorServer::stop_admitting(const Fault& fault) { state_->stop_admitting(fault); }

bool CoordinatorServer::has_ranks() const { return state_->has_ranks(); }

std::vector<int> CoordinatorServer::descriptors() const { return state_->descriptors(); }

void CoordinatorServer::close() { state_->close(); }

}  // namespace tutti::detail
