#pragma once

#include <chrono>
#include <memory>
#include <optional>
#include <string>

#include "base/descriptor.hpp"
#include "control/messages.hpp"
#include "control/network.hpp"

namespace tutti::detail {

/// What a rank needs in order to connect to its coordinator.
struct ContactInfo {
    std::string address{};  ///< As `Address::parse_list` takes it.
    std::string key{};
    bool is_in_rank_zero = false;  ///< Otherwise it is in `tutti run`.
    bool has_started = false;      ///< If nothing listens, it is no use to wait.

    /// Tells apart the jobs that share a key. A rank that has one avoids a coordinator that has another, and among
    /// candidates also one that has none.
    std::string job{};

    /// Rank 0 takes whichever of the addresses is free, so other programs may listen at the others.
    bool has_candidates = false;

    /// The coordinator is in the launcher on this host, which pauses and ends with the ranks.
    bool is_in_parent() const noexcept { return !is_in_rank_zero && address.starts_with('@'); }
};

/// A rank's end of its socket to the coordinator. It has no thread and no loop, and raises no SIGPIPE. One thread uses
/// it at a time. Once the coordinator is gone, its calls throw `Errc::peer_lost`.
///
/// Messages wait in the queue until each end has proved the key to the other. If one does not, the calls throw.
/// They travel through a `Cipher`.
class Connection {
public:
    Connection(Descriptor socket, ContactInfo contact);
    ~Connection();

    /// Returns a connection on which the key is proved. Tries again and again, since the coordinator may start later
    /// than this rank, and throws `Errc::timeout` after `timeout`.
    static std::unique_ptr<Connection> connect(const ContactInfo& contact, std::chrono::milliseconds timeout);

    /// Queues `message`, and writes what the socket takes without waiting.
    void send(const Message& message);

    /// The same, but it reads nothing, and leaves the coordinator's loss to the other calls. It throws only for a
    /// message that is too large.
    void post(const Message& message);

    /// Writes more of the queue without waiting. Returns true unless it waits for room in the socket.
    bool flush();

    /// The next message, if a whole one comes within `timeout`. It flushes while it waits. Messages that the
    /// coordinator sent before it went are returned before its going is thrown, here or by `send` and `flush`.
    std::optional<Message> receive(std::chrono::milliseconds timeout = {});

    /// Non-blocking and close-on-exec. `receive` reads ahead, so call it until it returns nothing before polling this.
    int descriptor() const noexcept;

    const ContactInfo& contact() const noexcept;

    /// The other end, even after it has gone.
    const Endpoint& peer() const noexcept;

    /// Whether nothing waits for room in the socket, and no message that was read waits for `receive`.
    bool is_idle() const noexcept;

    /// Whether the coordinator's half of the cipher's key has come. Until then no message leaves or arrives.
    bool can_encrypt() const noexcept;

    /// Whether the connection was never made, because nothing listens at its address.
    bool was_refused() const noexcept;

private:
    struct State;
    std::unique_ptr<State> state_;
};

}  // namespace tutti::detail
