#pragma once

#include <boost/asio/io_context.hpp>

#include "control/connection.hpp"
#include "control/coordinator/server.hpp"
#include "control/socket.hpp"
#include "unit/control/checks.hpp"

namespace tutti::detail {

using namespace std::chrono_literals;

/// A server for two ranks, which runs on the test's thread whenever a rank waits.
struct ServedJob {
    explicit ServedJob(SocketListener listener = SocketListener::at(Address::random()))
        : server(context, 2, std::move(listener), key,
                 [this](int rank, const std::string&) { silent.push_back(rank); }) {}

    Descriptor dial() const { return connect_to(Address::parse_list(server.address(), "").front(), 20s); }

    std::unique_ptr<Connection> connect(const std::string& shown = key) const {
        return std::make_unique<Connection>(dial(), ContactInfo{server.address(), shown});
    }

    std::unique_ptr<Connection> join(int rank, std::chrono::milliseconds liveness = 1h,
                                     const std::string& offer = "") const {
        auto connection = connect();
        connection->send(Join{rank, 2, liveness, 1h, offer});
        return connection;
    }

    void start(std::chrono::milliseconds liveness_of_one = 1h) {
        zero = join(0);
        one = join(1, liveness_of_one);
        take<Offers>(*zero);
        take<Offers>(*one);
    }

    template <class Expected>
    Expected take(Connection& connection) {
        std::optional<Message> message;
        serve_until([&] { return (message = connection.receive()) && !std::holds_alternative<Heartbeat>(*message); });
        return std::get<Expected>(std::move(*message));
    }

    void serve_until(const auto& is_done) {
        for (const auto end = std::chrono::steady_clock::now() + 20s; !is_done(); context.run_one_for(1ms)) {
            if (std::chrono::steady_clock::now() > end) throw std::logic_error("what was awaited did not happen");
            for (const auto* rank : {&zero, &one}) keep_going(rank->get());
        }
    }

    static constexpr const char* key = "the job's key";

    boost::asio::io_context context;
    Ranks silent;
    CoordinatorServer server;
    std::unique_ptr<Connection> zero;
    std::unique_ptr<Connection> one;

private:
    static void keep_going(Connection* rank) {
        try {
            if (rank != nullptr) rank->flush();
        } catch (const Error&) {  // NOLINT(bugprone-empty-catch): it is thrown again when the test asks
        }
    }
};

}  // namespace tutti::detail
