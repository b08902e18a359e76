// Who gets into a job, and that the others do it no harm. All of it is on a port of loopback that the test opens.
#include <sys/socket.h>

#include <algorithm>

#include "control/acceptor.hpp"
#include "control/cipher.hpp"
#include "control/codec.hpp"
#include "control/key.hpp"
#include "unit/control/served_job.hpp"

using namespace tutti;
using namespace tutti::detail;

namespace {

/// One end of a connection, which says what the test likes.
struct Wire {
    void say(std::string_view bytes) const {
        REQUIRE(::send(socket.get(), bytes.data(), bytes.size(), MSG_NOSIGNAL) == std::ssize(bytes));
    }

    /// Reads what has come.
    bool is_closed() {
        std::array<char, 1024> bytes{};
        const ssize_t count = ::recv(socket.get(), bytes.data(), bytes.size(), 0);
        if (count <= 0) return count == 0 || errno != EAGAIN;
        const std::string_view text(bytes.data(), static_cast<std::size_t>(count));
        decoder.append(cipher != nullptr ? cipher->decrypt(text) : std::string(text));
        while (auto message = decoder.next()) heard.push_back(std::move(*message));
        return false;
    }

    Descriptor socket;
    Decoder decoder{};
    std::vector<Message> heard{};
    Cipher* cipher = nullptr;  ///< For what it hears.
};

/// A job that has started, and must still be whole when the test ends.
struct GuardedJob : ServedJob {
    GuardedJob() : ServedJob(SocketListener::on_network({}, {"lo"})) { start(); }

    void check_whole() {
        zero->send(Leave{});
        CHECK(take<Gone>(*one).left);
        CHECK_FALSE(server.root_causes().first_fault());
    }

    Wire visit() {
        Wire wire{dial()};
        serve_until([&] { return wire.is_closed() || !wire.heard.empty(); });
        return wire;
    }

    Fault refusal_of(Wire& wire) {
        serve_until([&] { return wire.is_closed(); });
        return std::get<Refused>(wire.heard.back()).fault;
    }
};

Proof answer_to(const Wire& wire, Handshake::Prover prover = Handshake::Prover::rank) {
    const Handshake handshake{ServedJob::key, std::get<Challenge>(wire.heard.at(0)).challenge, "mine"};
    return {handshake.rank_challenge, handshake.proof(prover)};
}

}  // namespace

TEST_CASE_FIXTURE(GuardedJob, "a wrong key is turned away") {
    for (const char* wrong : {"", "another job's key"}) {
        const auto stranger = connect(wrong);
        stranger->send(Join{1, 2, 1h, 1h});
        CHECK(has(error_of([&] { take<Offers>(*stranger); }).what(), "the key is wrong"));
    }
    check_whole();
}

TEST_CASE_FIXTURE(GuardedJob, "a rank with the key is turned away if it is a duplicate, or has another size") {
    CHECK(has(take<Refused>(*join(1)).fault.message, "rank 1 is in the job already"));
    const auto misfit = connect();
    misfit->send(Join{2, 3, 1h, 1h});
    CHECK(has(take<Refused>(*misfit).fault.message, "the job has 2 ranks"));
    check_whole();
}

TEST_CASE_FIXTURE(GuardedJob, "whatever comes in place of the proof is turned away") {
    Wire wire = visit();
    std::string bytes = encode(answer_to(wire));
    Errc expected = Errc::invalid_argument;
    SUBCASE("a request to join") { bytes = encode(Join{0, 2, 1h, 1h}); }
    SUBCASE("the proof of another connection") { bytes = encode(answer_to(visit())); }
    SUBCASE("the coordinator's kind of proof") { bytes = encode(answer_to(wire, Handshake::Prover::coordinator)); }
    SUBCASE("another version") {
        bytes[3] = 6;  // release 1.0's
        expected = Errc::mismatch;
    }
    SUBCASE("stray bytes") {
        bytes = "GET / HTTP/1.1\r\n";
        expected = Errc::system;
    }
    SUBCASE("the start of a large frame") {
        bytes = encode(Offer{std::string(largest_unproven_body, 'x')}).substr(0, 8);
        expected = Errc::system;
    }
    wire.say(bytes);
    CHECK(refusal_of(wire).code == expected);
    check_whole();
}

TEST_CASE_FIXTURE(GuardedJob, "after the proof, whatever is not the next encrypted record is turned away") {
    Wire wire = visit();
    wire.say(encode(answer_to(wire)));
    serve_until([&] { return wire.is_closed() || wire.heard.size() == 2; });
    Cipher cipher(key, Cipher::Role::rank);
    wire.cipher = &cipher;
    cipher.encrypt(encode(TraceQuery{}));
    wire.say(std::exchange(cipher.output(), {}));
    serve_until([&] { return wire.is_closed() || cipher.is_ready(); });
    const std::string record = std::exchange(cipher.output(), {});
    wire.say(record);
    serve_until([&] { return wire.is_closed() || wire.heard.size() == 3; });
    REQUIRE(std::holds_alternative<TraceAnswer>(wire.heard.back()));

    SUBCASE("the last record again") { wire.say(record); }
    SUBCASE("plain messages") { wire.say(encode(Offer{std::string(30'000, 'x')})); }
    CHECK(has(refusal_of(wire).message, "the other end did not send"));
    check_whole();
}

TEST_CASE("a rank hides its messages, and believes none that are not encrypted") {
    const Address address = Address::random();
    const SocketListener listener = SocketListener::at(address);
    Connection rank(connect_to(address, 20s), {address.text(), ServedJob::key});
    Wire wire{accept_from(listener.sockets.at(0).get())};
    rank.send(Join{0, 2, 1h, 1h, "private"});
    wire.say(encode(Challenge{"mine"}));
    rank.flush();
    REQUIRE_FALSE(wire.is_closed());
    const Handshake handshake{ServedJob::key, "mine", std::get<Proof>(wire.heard.at(0)).challenge};
    const std::string proof = encode(Proof{.proof = handshake.proof(Handshake::Prover::coordinator)});
    const auto overhear = [&] {
        rank.flush();
        std::string bytes(1024, '\0');
        bytes.resize(checked(::recv(wire.socket.get(), bytes.data(), bytes.size(), 0), "read a socket"));
        return bytes;
    };

    SUBCASE("along with the proof") {
        wire.say(proof + encode(LeaveAck{}));
        CHECK_FALSE(rank.receive());
    }
    SUBCASE("later") {
        wire.say(proof);
        Cipher cipher(ServedJob::key, Cipher::Role::coordinator);
        cipher.decrypt(overhear());
        wire.say(cipher.output());
        const std::string record = overhear();
        CHECK_FALSE(has(record, "private"));
        CHECK(has(cipher.decrypt(record), "private"));
        wire.say(encode(Offers{{std::string(30'000, 'x')}}));
        for (int call = 0; call < 2; ++call) CHECK(has(error_of([&] { rank.receive(20s); }).what(), "did not send"));
    }
}

TEST_CASE("silent connections make way for ranks") {
    ServedJob job(SocketListener::on_network({}, {"lo"}));
    std::vector<Wire> silent;
    for (int count = 0; count < 100; ++count) silent.push_back({job.dial()});
    job.start();
    const auto is_closed = [](Wire& wire) { return wire.is_closed(); };
    job.serve_until([&] { return std::ranges::count_if(silent, is_closed) >= 100 - 2 - 64; });
    CHECK(silent.front().is_closed());
}

TEST_CASE("a silent connection is closed after its time") {
    boost::asio::io_context context;
    SocketListener listener = SocketListener::on_network({}, {"lo"});
    Wire wire{connect_to({"127.0.0.1", listener.port}, 20s)};
    const auto acceptor = Acceptor::open(context, std::move(listener), {.most_unproven = 1, .proof_timeout = 10ms});
    for (int turn = 0; turn < 2000 && !wire.is_closed(); ++turn) context.run_one_for(10ms);
    CHECK(wire.is_closed());
    acceptor->close();
}

TEST_CASE("a rank tells nothing but its proof to a coordinator that lacks the key") {
    const Address address = Address::random();
    const SocketListener listener = SocketListener::at(address);
    Connection rank(connect_to(address, 20s), {address.text(), ServedJob::key});
    Wire impostor{accept_from(listener.sockets.at(0).get())};
    rank.send(Join{0, 2, 1h, 1h});
    impostor.say(encode(Challenge{"mine"}));
    rank.flush();
    REQUIRE_FALSE(impostor.is_closed());
    REQUIRE(impostor.heard.size() == 1);
    CHECK_FALSE(has(encode(impostor.heard[0]), ServedJob::key));

    impostor.say(encode(impostor.heard[0]));
    CHECK(has(error_of([&] { rank.receive(20s); }).what(), "does not know the job's key"));
}
