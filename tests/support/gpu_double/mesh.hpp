// One rank's connections to the others. It has a mutex of its own, which may be taken under the state's.
#pragma once

#include <map>
#include <optional>
#include <set>

#include "message.hpp"
#include "rendezvous.hpp"

namespace tutti::gpu_double {

class Mesh {
public:
    Mesh(int rank, int size);

    /// Becomes readable at `close`.
    int stop_descriptor() const { return wake_.get(); }

    void adopt(std::vector<Descriptor> sockets);

    /// Moves messages until `close`. `on_launch` is called without the mesh's mutex.
    void pump(const std::function<void(int peer, const Header&)>& on_launch);
    void close();

    /// Never blocks. The payload is borrowed until `flush` succeeds or `drop_payloads` returns.
    void post(int peer, Header header, std::span<const std::byte> payload = {});

    /// The peer's next message for the operation that `own` describes. Nothing if interrupted, or if the message is
    /// missing and a rank has abandoned the operation.
    std::optional<Message> take(int peer, const Header& own);

    /// False if interrupted.
    bool flush(int peer);

    /// Cuts the connections on which a payload is still waiting.
    void drop_payloads();

    /// Ends all waits, for good.
    void interrupt();

    /// False if interrupted.
    bool sleep_until(Time time);
    void await_interruption();

private:
    struct Outgoing {
        Header header;
        std::span<const std::byte> payload;
        std::size_t sent = 0;
    };

    struct Link {
        Descriptor socket;
        bool writable = true;
        bool readable = true;
        std::deque<Outgoing> outbox;
        Message partial;
        std::size_t received = 0;
        std::map<Channel, std::deque<Message>> inbox;
        std::set<std::pair<Channel, std::uint64_t>> abandoned;
    };

    void write_some(Link& link);
    void read_some(Link& link, std::vector<Header>& launches);
    void wake();

    int rank_;
    Descriptor wake_;
    std::mutex mutex_;
    std::condition_variable changed_;
    std::deque<Link> links_;
    bool interrupted_ = false;
    bool closed_ = false;
};

}  // namespace tutti::gpu_double
