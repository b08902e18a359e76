#include <fcntl.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

#include <thread>

#include "control/coordinator_client.hpp"
#include "unit/control/served_job.hpp"

using namespace tutti;
using namespace tutti::detail;

TEST_CASE_FIXTURE(ServedJob, "offers larger than a socket's buffer arrive whole") {
    const std::string large(1 << 20, '\xfe');
    zero = join(0, 1h, "small");
    one = join(1, 1h, large);
    for (Connection* connection : {one.get(), zero.get()}) {
        CHECK(take<Offers>(*connection).offers == std::vector<std::string>{"small", large});
    }
}

TEST_CASE_FIXTURE(ServedJob, "ranks join again and again, whether they left or dropped out") {
    for (int generation = 0; generation < 100; ++generation) {
        start();
        one->send(Leave{});
        take<LeaveAck>(*one);
        CHECK(take<Gone>(*zero).left);
        zero.reset();
    }
}

TEST_CASE_FIXTURE(ServedJob, "a closed connection is a lost rank") {
    start();
    one.reset();
    CHECK_FALSE(take<Gone>(*zero).left);
    CHECK(server.root_causes().suspects() == Ranks{1});
}

TEST_CASE_FIXTURE(ServedJob, "what a rank said before its process ended is heard first") {
    start();
    one->send(SetFailed{7, {0, 1}, 0, {Errc::aborted, "last words"}});
    one.reset();
    server.process_ended(1, "was killed by signal 9 (Killed)");
    take<SetFailed>(*zero);
    CHECK(take<Gone>(*zero).reason == "was killed by signal 9 (Killed)");
    CHECK(server.root_causes().first_fault().value_or(Fault{}).message == "last words");
}

TEST_CASE_FIXTURE(ServedJob, "a silent rank is reported to the launcher, and learns why when it wakes") {
    start(100ms);
    one->send(Heartbeat{});
    CHECK(take<Gone>(*zero).rank == 1);
    CHECK(silent == Ranks{1});
    one->send(Heartbeat{});
    CHECK(has(take<Refused>(*one).fault.message, "no sign of life"));
}

TEST_CASE_FIXTURE(ServedJob, "a rank gets the coordinator's last messages, and then an error") {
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

TEST_CASE_FIXTURE(ServedJob, "a client whose coordinator is gone does not claim to have sent its messages") {
    start();
    CoordinatorClient client({.connection = std::move(zero), .size = 2}, 0, 1h);
    server.close();
    client.send(TraceEvents{});
    std::vector<Message> messages;
    serve_until([&] { return !(messages = client.receive()).empty(); });
    CHECK(std::get<Refused>(messages.back()).fault.code == Errc::peer_lost);
    CHECK(error_of([&] { client.is_drained(); }).code() == Errc::peer_lost);
}

TEST_CASE_FIXTURE(ServedJob, "a coordinator that hands over first delivers what did not fit into a socket") {
    start();
    const std::string large(1 << 19, 'x');
    one->send(SetFailed{7, {0, 1}, 0, {Errc::aborted, large}});
    one->send(Leave{});
    std::optional<Message> answer;
    for (; !answer; answer = one->receive()) context.run_one_for(1ms);
    one.reset();

    std::vector<Message> heard;
    std::thread reader([&] {
        error_of([&] {
            while (auto message = zero->receive(20s)) heard.push_back(std::move(*message));
        });
        zero.reset();
    });
    server.hand_over(20s);
    reader.join();
    REQUIRE(heard.size() == 2);
    CHECK(std::get<Gone>(heard.back()).left);
}

TEST_CASE_FIXTURE(ServedJob, "a forked child keeps no socket of the control plane") {
    start();
    const pid_t child = ::fork();
    if (child == 0) ::_exit(::fcntl(zero->descriptor(), F_GETFD) < 0 ? 0 : 1);
    int status = -1;
    ::waitpid(child, &status, 0);
    CHECK(status == 0);
    one->send(Leave{});
    CHECK(take<Gone>(*zero).left);
}

TEST_CASE_FIXTURE(ServedJob, "receive waits as long as it is told to") {
    zero = join(0);
    const auto before = std::chrono::steady_clock::now();
    CHECK_FALSE(zero->receive(20ms));
    CHECK(std::chrono::steady_clock::now() - before >= 20ms);
}

TEST_CASE_FIXTURE(ServedJob, "a rank that is slow to ask a closing coordinator hears why, or cannot have asked") {
    const auto silent_rank = connect();
    const auto slow_rank = join(1);
    // The server takes the connections, then the proofs, and then the slow rank's public key.
    for (int turn = 0; turn < 3; ++turn) {
        slow_rank->flush();
        silent_rank->flush();
        context.poll();
    }
    server.dismiss_newcomers({Errc::closed, "it has left"});

    CHECK(take<Refused>(*slow_rank).fault.code == Errc::closed);
    CHECK(slow_rank->can_encrypt());
    silent_rank->post(Join{0, 2, 1h, 1h});
    CHECK_THROWS_WITH(take<Refused>(*silent_rank), doctest::Contains("the coordinator is gone"));
    CHECK_FALSE(silent_rank->can_encrypt());
}

TEST_CASE_FIXTURE(ServedJob, "a coordinator that runs out of open files tells the ranks the limit and the need") {
    zero = join(0);
    zero->send(Heartbeat{});
    serve_until([&] { return zero->receive().has_value(); });
    one = join(1);
    const auto lowest_free = static_cast<rlim_t>(Descriptor(::dup(zero->descriptor())).get());
    rlimit limit{};
    ::getrlimit(RLIMIT_NOFILE, &limit);
    const rlimit tight{lowest_free, limit.rlim_max};
    REQUIRE(::setrlimit(RLIMIT_NOFILE, &tight) == 0);
    const std::string message = take<Refused>(*zero).fault.message;
    ::setrlimit(RLIMIT_NOFILE, &limit);
    CHECK(has(message, "needs up to " + std::to_string(lowest_free + 1) + " open files, but the limit is " +
                           std::to_string(lowest_free)));
}

TEST_CASE("each job has its own address, and no program inherits its sockets") {
    const Address address = Address::random();
    CHECK(address.text() != Address::random().text());
    const SocketListener listener = SocketListener::at(address);
    const Descriptor near = connect_to(address, 20s);
    const Descriptor far = accept_from(listener.sockets.at(0).get());
    CHECK_FALSE(is_of_another_user(far.get()));
    for (const int socket : {listener.sockets[0].get(), near.get(), far.get()}) {
        CHECK((::fcntl(socket, F_GETFD) & FD_CLOEXEC) != 0);
        CHECK((::fcntl(socket, F_GETFL) & O_NONBLOCK) != 0);
    }
}

TEST_CASE("ranks meet over IPv4 and IPv6") {
    const std::uint16_t port = SocketListener::on_network({}, {"lo"}).port;
    for (const char* host : {"127.0.0.1", "::1", "localhost"}) {
        if (host == std::string_view("::1") && !interface_with(*Endpoint::from_number(host))) continue;
        ServedJob job(SocketListener::at({host, port}));
        job.start();
        job.one->send(Leave{});
        CHECK(job.take<Gone>(*job.zero).left);
    }
}

TEST_CASE("the coordinator takes the first free port of a range, or says that there is none") {
    const SocketListener taken = SocketListener::on_network({}, {"lo"});
    CHECK(taken.address.starts_with("127.0.0.1:" + std::to_string(taken.port)));
    CHECK(SocketListener::on_network({taken.port, 65535}, {"lo"}).port > taken.port);
    CHECK(has(error_of([&] { SocketListener::on_network({taken.port, taken.port}, {"lo"}); }).what(), "TUTTI_PORTS"));
    CHECK(has(error_of([&] { SocketListener::at({"127.0.0.1", taken.port}); }).what(), "Address already in use"));
}

TEST_CASE("an address is read as it is written, and a malformed one is refused") {
    for (const char* text : {"@job", "node-0.pods_1:1", "127.0.0.1:65535", "[::1]:80", "[fe80::1%eth0]:80"}) {
        CHECK(Address::parse(text, "").text() == text);
    }
    CHECK(Address::parse_list("a:1,[::1]:2", "").at(1).host == "::1");
    for (const char* text : {"", "@", "job", "job:", ":80", "job:0", "job:65536", "job:8o", "::1:80", "[::1]", "[]:80",
                             "a b:80", "a:1,", "tcp://a:1"}) {
        CHECK(error_of([&] { Address::parse_list(text, ""); }).code() == Errc::invalid_argument);
    }
    CHECK(error_of([&] { Address::parse(std::string(200, '@'), ""); }).code() == Errc::invalid_argument);
}
