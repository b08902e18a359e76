#include <fcntl.h>
#include <unistd.h>
#include <boost/asio/io_context.hpp>

#include "bootstrap/checks.hpp"
#include "bootstrap/codec.hpp"
#include "bootstrap/connection.hpp"
#include "bootstrap/coordinator_server.hpp"
#include "bootstrap/socket.hpp"

using namespace std::chrono_literals;
using namespace tutti;
using namespace tutti::detail;

namespace {

/// A server for two ranks, which runs on the test's thread whenever a rank waits.
struct Job {
    boost::asio::io_context context;
    Ranks silent;
    CoordinatorServer server{context, 2, [this](int rank, const std::string&) { silent.push_back(rank); }};
    std::unique_ptr<Connection> zero;
    std::unique_ptr<Connection> one;

    std::unique_ptr<Connection> join(int rank, std::chrono::milliseconds liveness = 1h,
                                     const std::string& offer = "") const {
        auto connection = std::make_unique<Connection>(server.address());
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
        for (const auto end = std::chrono::steady_clock::now() + 20s; std::chrono::steady_clock::now() < end;) {
            if (auto message = connection.receive()) return std::get<Expected>(std::move(*message));
            context.run_one_for(1ms);
        }
        throw std::logic_error("no message came");
    }
};

}  // namespace

TEST_CASE_FIXTURE(Job, "offers larger than a socket's buffer arrive whole") {
    const std::string large(1 << 20, '\xfe');
    zero = join(0, 1h, "small");
    one = join(1, 1h, large);
    CHECK_FALSE(one->flush());
    for (Connection* connection : {one.get(), zero.get()}) {
        CHECK(take<Offers>(*connection).offers == std::vector<std::string>{"small", large});
    }
}

TEST_CASE_FIXTURE(Job, "ranks join again and again, whether they left or dropped out") {
    for (int generation = 0; generation < 100; ++generation) {
        start();
        one->send(Leave{});
        take<Farewell>(*one);
        CHECK(take<Gone>(*zero).left);
        zero.reset();
    }
}

TEST_CASE_FIXTURE(Job, "a closed connection is a lost rank") {
    start();
    one.reset();
    CHECK_FALSE(take<Gone>(*zero).left);
    CHECK(server.suspects() == Ranks{1});
}

TEST_CASE_FIXTURE(Job, "what a rank said before its process ended is heard first") {
    start();
    one->send(Failed{7, {0, 1}, 0, {Errc::aborted, "last words"}});
    one.reset();
    server.process_ended(1, "was killed by signal 9 (Killed)");
    take<Failed>(*zero);
    CHECK(take<Gone>(*zero).reason == "was killed by signal 9 (Killed)");
    CHECK(server.first_fault().value_or(Fault{}).message == "last words");
}

TEST_CASE_FIXTURE(Job, "a silent rank is reported to the launcher, and learns why when it wakes") {
    start(100ms);
    one->send(Heartbeat{});
    CHECK(take<Gone>(*zero).rank == 1);
    CHECK(silent == Ranks{1});
    one->send(Heartbeat{});
    CHECK(has(take<Refused>(*one).fault.message, "no sign of life"));
}

TEST_CASE_FIXTURE(Job, "a stray connection is turned away, and the job goes on") {
    start();
    std::string bytes = encode(Join{0, 2, 1h, 1h});
    Errc expected = Errc::invalid_argument;
    SUBCASE("a duplicate rank") {}
    SUBCASE("another version") {
        bytes[3] = 99;
        expected = Errc::mismatch;
    }
    SUBCASE("another protocol") {
        bytes = "hello\n";
        expected = Errc::system;
    }
    Connection stray(server.address());
    REQUIRE(::write(stray.descriptor(), bytes.data(), bytes.size()) == std::ssize(bytes));
    CHECK(take<Refused>(stray).fault.code == expected);
    CHECK(error_of([&] { stray.receive(20s); }).code() == Errc::peer_lost);

    zero->send(Leave{});
    CHECK(take<Gone>(*one).left);
}

TEST_CASE_FIXTURE(Job, "a rank gets the coordinator's last messages, and then an error") {
    start();
    server.process_ended(1, "exited with status 3");
    server.close();
    zero->send(Heartbeat{});
    CHECK(take<Gone>(*zero).rank == 1);
    CHECK(error_of([&] { zero->receive(20s); }).code() == Errc::peer_lost);
    CHECK(error_of([&] { zero->send(Heartbeat{}); }).code() == Errc::peer_lost);
    CHECK(error_of([&] { join(0); }).code() == Errc::peer_lost);
    context.run_for(20s);
    CHECK(context.stopped());
}

TEST_CASE_FIXTURE(Job, "receive waits as long as it is told to") {
    zero = join(0);
    const auto before = std::chrono::steady_clock::now();
    CHECK_FALSE(zero->receive(20ms));
    CHECK(std::chrono::steady_clock::now() - before >= 20ms);
}

TEST_CASE("each job has its own address, and no program inherits its sockets") {
    const std::string address = random_address();
    CHECK(address != random_address());
    const Descriptor listener = listen_at(address);
    const Descriptor near = connect_to(address);
    const Descriptor far = accept_from(listener.get());
    CHECK(is_same_user(far.get()));
    for (const int socket : {listener.get(), near.get(), far.get()}) {
        CHECK((::fcntl(socket, F_GETFD) & FD_CLOEXEC) != 0);
        CHECK((::fcntl(socket, F_GETFL) & O_NONBLOCK) != 0);
    }
}

TEST_CASE("a malformed address is refused") {
    for (const std::string& address : {std::string(), std::string("@"), std::string("job"), std::string(200, '@')}) {
        CHECK(error_of([&] { connect_to(address); }).code() == Errc::invalid_argument);
    }
}
