#pragma once

#include <tutti/error.hpp>

#include <memory>
#include <mutex>
#include <optional>
#include <utility>

#include "control/connection.hpp"

namespace tutti::detail {

/// The connection to the coordinator, for any thread. A job without a launcher has none, and its messages go nowhere.
class CoordinatorClient {
public:
    explicit CoordinatorClient(std::unique_ptr<Connection> connection) noexcept : connection_(std::move(connection)) {}

    bool exists() const noexcept { return connection_ != nullptr; }
    int descriptor() const noexcept { return connection_->descriptor(); }

    /// Never waits. The coordinator's loss is left to `receive` to report.
    void send(const Message& message) noexcept {
        quietly([&] { connection_->send(message); });
    }

    /// Writes more of what waits for room in the socket. Like `send`, it never waits, and reports no loss.
    void flush() noexcept {
        quietly([&] { connection_->flush(); });
    }

    /// Flushes, and returns whether nothing waits for room any more. Throws `Error` once the coordinator is gone.
    bool is_drained() {
        const std::scoped_lock hold(mutex_);
        return !exists() || connection_->flush();
    }

    /// The next message that has come. Throws `Error` once the coordinator is gone.
    std::optional<Message> receive() {
        const std::scoped_lock hold(mutex_);
        return connection_->receive();
    }

private:
    template <class Use>
    void quietly(Use use) noexcept {
        if (!exists()) return;
        const std::scoped_lock hold(mutex_);
        try {
            use();
        } catch (const Error&) {  // NOLINT(bugprone-empty-catch): `receive` throws it again
        }
    }

    std::mutex mutex_;
    std::unique_ptr<Connection> connection_;
};

}  // namespace tutti::detail
