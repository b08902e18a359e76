#include "control/coordinator/server.hpp"

#include <poll.h>

#include <boost/asio/generic/stream_protocol.hpp>
#include <boost/asio/post.hpp>

#include <algorithm>
#include <array>
#include <deque>
#include <limits>

#include "base/deadline.hpp"
#include "base/log.hpp"
#include "base/text.hpp"
#include "control/cipher.hpp"
#include "control/codec.hpp"

namespace tutti::detail {

namespace {

namespace asio = boost::asio;
using boost::system::error_code;
using Socket = asio::generic::stream_protocol::socket;

}  // namespace

/// A message on its way. All its receivers share it.
struct CoordinatorServer::Frame {
    std::string bytes;
    bool is_last;

    static std::shared_ptr<const Frame> of(const Message& message) try {
        return std::make_shared<Frame>(Frame{encode(message), is_last_message(message)});
    } catch (const Error& error) {
        return std::make_shared<Frame>(Frame{encode(Refused{{error.code(), error.what()}}), true});
    }
};

/// One connection. It stays open until the other end closes it, so that its last frame is sure to arrive.
struct CoordinatorServer::Client : std::enable_shared_from_this<Client> {
    Client(ClientId number, asio::io_context& context, std::string_view key)
        : id(number), socket(context), cipher(key, Cipher::Role::coordinator) {}

    void send(const std::shared_ptr<const Frame>& frame) {
        if (is_dismissed) return;
        is_dismissed = frame->is_last;
        unsent.push_back(frame);
        write();
    }

    void write() {
        if (awaits_room) return;
        std::string& output = cipher.output();
        error_code error;
        while (has_output() && !error) {
            if (output.empty()) encrypt_more();
            output.erase(0, socket.write_some(asio::buffer(output), error));
        }
        if (error == asio::error::would_block) {
            awaits_room = true;
            socket.async_wait(Socket::wait_write, [self = shared_from_this()](error_code) {
                self->awaits_room = false;
                self->write();
            });
        } else if (error) {
            unsent.clear();  // its reader will see the end of the stream
            encrypted = 0;
            output.clear();
        } else if (is_dismissed) {
            ::shutdown(socket.native_handle(), SHUT_WR);
        }
    }

    /// One record at a time, so that a frame for many ranks is not in memory once for each.
    void encrypt_more() {
        const std::string_view rest = std::string_view(unsent.front()->bytes).substr(encrypted);
        cipher.encrypt(rest.substr(0, Cipher::largest_record));
        encrypted += Cipher::largest_record;
        if (rest.size() > Cipher::largest_record) return;
        unsent.pop_front();
        encrypted = 0;
    }

    bool has_output() const { return !unsent.empty() || !cipher.output().empty(); }

    void close() {
        error_code ignored;
        std::ignore = socket.close(ignored);
    }

    ClientId id;
    Socket socket;
    Cipher cipher;
    Decoder decoder;
    std::deque<std::shared_ptr<const Frame>> unsent;
    std::size_t encrypted = 0;  ///< Of the first unsent frame.
    bool awaits_room = false;
    bool has_spoken = false;
    bool is_dismissed = false;  ///< Its last frame is queued, and what it sends is dropped.
};

CoordinatorServer::CoordinatorServer(asio::io_context& context, int size, SocketListener listener, std::string key,
                                     EvictionHandler on_evicted, int spare, std::optional<StandbyRole> standby)
    : context_(context),
      size_(size),
      coordinator_(size, spare, standby),
      trace_collector_(listener.address.starts_with('@'), standby.has_value()),
      on_evicted_(std::move(on_evicted)),
      address_(listener.address),
      key_(std::move(key)) {
    constexpr std::size_t extra_unproven = 64;
    acceptor_ = Acceptor::open(context_, std::move(listener),
                               {.key = key_,
                                .most_unproven = size_ + extra_unproven,
                                .on_proven = [this](Descriptor socket) { add_client(std::move(socket)); },
                                .on_out_of_descriptors = [this] { report_shortage(); }});
}

void CoordinatorServer::lose(RankLoss loss) {
    // What it said before it ended comes first. The end of its stream can wait: `reason` says more.
    if (const auto id = coordinator_.client_of(loss.rank); id && clients_.contains(*id))
        read(*clients_.at(*id), std::numeric_limits<int>::max());
    coordinator_.lose(std::move(loss), control_now());
    apply_effects();
}

void CoordinatorServer::note_gone(const Gone& gone) {
    coordinator_.note_gone(gone);
    apply_effects();
}

void CoordinatorServer::stop_admitting(const Fault& fault) {
    acceptor_->close();
    coordinator_.refuse_starts(fault);
    apply_effects();
}

void CoordinatorServer::dismiss_newcomers(const Fault& fault) {
    const auto refusal = Frame::of(Refused{fault});
    for (const auto& [id, client] : clients_) {
        if (client->has_spoken) continue;
        if (client->cipher.is_ready()) client->send(refusal);
        client->is_dismissed = true;
        client->write();
    }
}

void CoordinatorServer::stop_serving() {
    *is_closed_ = true;
    trace_collector_.close();  // before any rank looks for a successor
    acceptor_->close();
    timer_.cancel();
}

void CoordinatorServer::close() {
    stop_serving();
    for (const auto& [id, client] : std::exchange(clients_, {})) client->close();
}

// Closing a socket with unread input resets it, and its output may then never arrive. A rank closes its own end as soon
// as it has read all.
void CoordinatorServer::hand_over(std::chrono::milliseconds limit) {
    stop_serving();
    for (const Deadline deadline(limit); !clients_.empty() && !deadline.has_passed();) {
        std::vector<pollfd> sockets;
        std::erase_if(clients_, [&](const auto& entry) {
            Client& client = *entry.second;
            client.is_dismissed = true;
            client.awaits_room = false;
            client.write();
            const bool is_open = read(client, 1);
            const auto events = static_cast<short>(client.has_output() ? POLLIN | POLLOUT : POLLIN);
            if (is_open) sockets.push_back({client.socket.native_handle(), events, 0});
            if (!is_open) client.close();
            return !is_open;
        });
        if (!sockets.empty()) ::poll(sockets.data(), sockets.size(), deadline.left_for_poll());
    }
    close();
}

std::function<void(error_code)> CoordinatorServer::while_open(std::function<void()> action) const {
    return [is_closed = is_closed_, action = std::move(action)](error_code error) {
        if (error != asio::error::operation_aborted && !*is_closed) action();
    };
}

void CoordinatorServer::report_shortage() {
    const std::size_t absent = size_ - std::min(clients_.size(), size_);
    if (absent == 0 || std::exchange(has_complained_, true)) return;
    const std::string message =
        descriptor_shortage(fmt::format("the coordinator of {} ranks", size_), descriptor_limit() + absent);
    log_error(message);
    coordinator_.refuse_starts({Errc::system, "the job cannot start: " + message});
    apply_effects();
}

void CoordinatorServer::add_client(Descriptor socket) {
    const auto client = std::make_shared<Client>(next_id_++, context_, key_);
    client->socket.assign({AF_UNSPEC, 0}, socket.get());
    std::ignore = socket.release();
    client->socket.non_blocking(true);
    clients_[client->id] = client;
    await_bytes(client);
}

void CoordinatorServer::await_bytes(const std::shared_ptr<Client>& client) {
    const auto serve = [this, client] {
        constexpr int fair_share = 16;  // a rank that sends its trace must not keep the others' heartbeats waiting
        if (read(*client, fair_share)) {
            await_bytes(client);
        } else {
            client->close();
            clients_.erase(client->id);
            coordinator_.disconnect(client->id, control_now());
        }
        apply_effects();
    };
    client->socket.async_wait(Socket::wait_read, while_open(serve));
}

bool CoordinatorServer::read(Client& client, int reads) {
    std::array<char, 16384> bytes;
    error_code error;
    while (!error && reads-- > 0) {
        const std::size_t count = client.socket.read_some(asio::buffer(bytes), error);
        if (!client.is_dismissed) decode(client, {bytes.data(), count});
    }
    return !error || error == asio::error::would_block;
}

void CoordinatorServer::decode(Client& client, std::string_view bytes) try {
    client.decoder.append(client.cipher.decrypt(bytes));
    client.write();  // the cipher's answer
    while (auto message = client.decoder.next()) dispatch(client, std::move(*message));
} catch (const Error& error) {
    client.send(Frame::of(Refused{{error.code(), std::string("at the coordinator: ") + error.what()}}));
    coordinator_.disconnect(client.id, control_now());
}

void CoordinatorServer::dispatch(Client& client, Message message) {
    client.has_spoken = true;
    if (auto* events = std::get_if<TraceEvents>(&message))
        return trace_collector_.take(std::move(*events), reply_to(client));
    if (const auto* query = std::get_if<TraceQuery>(&message)) return trace_collector_.answer(*query, reply_to(client));
    coordinator_.receive(client.id, std::move(message), control_now());
}

TraceCollector::Reply CoordinatorServer::reply_to(const Client& client) {
    return [this, id = client.id](const Message& message) {
        asio::post(context_, [this, id, is_closed = is_closed_, frame = Frame::of(message)] {
            if (!*is_closed && clients_.contains(id)) clients_.at(id)->send(frame);
        });
    };
}

void CoordinatorServer::apply_effects() {
    Effects effects = coordinator_.take_effects();
    if (*is_closed_) return;
    for (const Delivery& delivery : effects.deliveries) {
        const auto frame = Frame::of(delivery.message);
        for (const ClientId id : delivery.clients) {
            if (const auto entry = clients_.find(id); entry != clients_.end()) entry->second->send(frame);
        }
    }
    schedule_tick();
    // Last, because the handlers may call back into this object.
    if (effects.is_outvoted && on_outvoted_) on_outvoted_();
    for (RankLoss& eviction : effects.evictions) {
        if (on_evicted_) on_evicted_(eviction.rank, std::move(eviction.reason));
    }
}

void CoordinatorServer::schedule_tick() {
    const auto interval = coordinator_.tick_interval();
    if (!interval || (next_tick_ && *next_tick_ <= control_now() + *interval)) return;
    next_tick_ = control_now() + *interval;
    timer_.expires_after(*interval);
    timer_.async_wait(while_open([this] {
        next_tick_.reset();
        coordinator_.tick(control_now());
        apply_effects();
    }));
}

}  // namespace tutti::detail
