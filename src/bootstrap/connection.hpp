#pragma once

#include <chrono>
#include <memory>
#include <optional>
#include <string>

#include "bootstrap/messages.hpp"

namespace tutti::detail {

/// A rank's end of its socket to the coordinator. It has no thread and no loop, and raises no SIGPIPE. One thread uses
/// it at a time. Once the coordinator is gone, its calls throw `Errc::peer_lost`.
class Connection {
public:
    explicit Connection(const std::string& address);
    ~Connection();

    /// Queues `message`, and writes what the socket takes without waiting.
    void send(const Message& message);

    /// Writes more of the queue without waiting. Returns true once it is empty.
    bool flush();

    /// The next message, if a whole one comes within `patience`. It flushes while it waits. Messages that the
    /// coordinator sent before it went are returned before its going is thrown, here or by `send` and `flush`.
    std::optional<Message> receive(std::chrono::milliseconds patience = {});

    /// Non-blocking and close-on-exec. `receive` reads ahead, so call it until it returns nothing before polling this.
    int descriptor() const noexcept;

private:
    struct State;
    std::unique_ptr<State> state_;
};

}  // namespace tutti::detail
