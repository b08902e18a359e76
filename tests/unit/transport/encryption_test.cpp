// What an encrypting transport makes of a network that does not pass on just what was sent.
#include "networks.hpp"
#include "peer.hpp"
#include "transport/ucx/frame_cipher.hpp"
#include "transport/ucx/worker.hpp"

#include <doctest/doctest.h>

#include <algorithm>
#include <deque>
#include <set>

namespace tutti::test {
namespace {

namespace ucx = detail::ucx;
using Bytes = std::vector<std::byte>;

constexpr std::size_t frame_size = 48 << 10;

struct WireMessage {
    Bytes header;
    Bytes payload;
};

Bytes bytes_in(const auto& value) {
    const auto bytes = std::as_bytes(std::span(&value, 1));
    return {bytes.begin(), bytes.end()};
}

/// Writes the messages of a rank of a job of three. Every byte of frame number n is n + 1.
struct Writer {
    explicit Writer(int own, std::uint8_t job = 1)
        : rank(own), proofs(proofs_of_job(job)), cipher(own, 3, frame_size, proofs, keys_of_job(job)) {}

    ucx::Envelope envelope_to(int peer) const { return {{frames}, frames, ucx::Kind::frame, rank, proofs(rank, peer)}; }

    WireMessage frame_to(int peer, std::size_t size = frame_size) {
        const Bytes plaintext(size, static_cast<std::byte>(frames + 1));
        WireMessage message{{}, Bytes(size)};
        message.header = bytes_in(cipher.encrypt(peer, envelope_to(peer), plaintext, message.payload.data()));
        ++frames;
        return message;
    }

    /// Returns the peer and the fault.
    std::pair<int, std::string_view> judge(const WireMessage& message) {
        const auto [peer, fault, decrypted] = cipher.decrypt_envelope(message.header, message.payload.size());
        if (peer < 0 || !fault.empty()) return {peer, fault};
        return {peer, cipher.decrypt_payload(decrypted, message.payload) ? "" : ucx::frame_was_altered};
    }

    int rank;
    detail::ProofSource proofs;
    ucx::FrameCipher cipher;
    std::uint64_t frames = 0;
};

/// The transport of rank 0, and a bare endpoint through which the test sends it any messages.
struct Wire final : detail::FrameSink {
    Wire() {
        receiver->set_addresses({receiver->address(), "", ""});
        require(ucx::open_endpoint(worker.get(), receiver->address().data(), {[](void*, ucp_ep_h, ucs_status_t) {}, {}},
                                   endpoint) == UCS_OK,
                "the endpoint opens");
    }

    void turn() {
        ucx::library().worker_progress(worker.get());
        receiver->poll({}, *this);
    }

    void send(const WireMessage& given) {
        const WireMessage& message = sent.emplace_back(given);
        bool is_sent = false;
        const auto on_sent = [](void* request, ucs_status_t, void* flag) {
            *static_cast<bool*>(flag) = true;
            ucx::library().request_free(request);
        };
        const ucp_request_param_t parameters = ucx::completed_by(on_sent, &is_sent);
        const ucs_status_ptr_t request =
            ucx::library().am_send_nbx(endpoint, ucx::active_message_id, message.header.data(), message.header.size(),
                                       message.payload.data(), message.payload.size(), &parameters);
        require(!UCS_PTR_IS_ERR(request), "UCX takes the message");
        if (request != nullptr) await([&] { return is_sent; });
    }

    void await(const std::function<bool()>& is_done) {
        eventually("the messages are handled", [&] {
            turn();
            return is_done();
        });
    }

    /// Returns once the transport has handled all that was sent so far.
    void settle() {
        const std::size_t before = frames[2];
        send(bystander.frame_to(0));
        await([&] { return frames[2] > before; });
    }

    void on_frame(int peer, const detail::FrameHeader& header, std::span<const std::byte> payload) override {
        CHECK(header[0] == frames[peer]++);
        CHECK(std::ranges::count(payload, static_cast<std::byte>(frames[peer])) == frame_size);
    }
    void on_broken(int /*peer*/, std::string_view reason) override { FAIL_CHECK(reason); }
    void on_tampered(int peer, std::string_view reason) override { faults.emplace_back(peer, reason); }

    std::unique_ptr<detail::UcxTransport> receiver =
        detail::make_ucx_transport(0, 3, {"lo"}, proofs_of_job(1), keys_of_job(1));
    std::deque<WireMessage> sent;
    ucx::Context context = ucx::make_context({"lo"}, receiver->max_payload());
    ucx::Worker worker = ucx::make_worker(context.get(), {});
    ucp_ep_h endpoint = nullptr;
    Writer bystander{2};
    std::array<std::size_t, 3> frames{};
    std::vector<std::pair<int, std::string_view>> faults;
};

TEST_CASE("a change of any bit of an encrypted message, or of its length, is noticed") {
    Writer zero(0);
    const WireMessage message = Writer(1).frame_to(0, 40);
    REQUIRE(zero.judge(message) == std::pair(1, std::string_view()));
    for (const auto part : {&WireMessage::header, &WireMessage::payload}) {
        for (std::size_t bit = 0; bit < (message.*part).size() * 8; ++bit) {
            WireMessage changed = message;
            (changed.*part)[bit / 8] ^= std::byte{1} << bit % 8;
            REQUIRE(zero.judge(changed) == std::pair(1, ucx::frame_was_altered));
        }
        for (const std::size_t size : {(message.*part).size() - 1, (message.*part).size() + 1}) {
            WireMessage changed = message;
            (changed.*part).resize(size);
            CHECK(zero.judge(changed) == std::pair(1, ucx::frame_was_altered));
        }
    }
    CHECK(zero.judge({message.header, {}}) == std::pair(1, ucx::frame_was_altered));
}

TEST_CASE("no two messages, directions or parts of a message are encrypted alike") {
    std::set<Bytes> streams;
    const Bytes zeros(sizeof(detail::FrameHeader));
    for (const auto& [from, to] : {std::pair(0, 1), std::pair(1, 0), std::pair(0, 2)}) {
        Writer writer(from);
        streams.insert(bytes_in(writer.cipher.probe(to).envelope.header));
        for (int message = 0; message < 10; ++message) {
            Bytes payload(zeros.size());
            streams.insert(bytes_in(writer.cipher.encrypt(to, {}, zeros, payload.data()).envelope.header));
            streams.insert(payload);
        }
    }
    CHECK(streams.size() == 3 * 21);
    CHECK_FALSE(streams.contains(zeros));
}

TEST_CASE("a message that was tampered with ends its link with the cause, and no other link <ucx>") {
    Wire wire;
    Writer one(1);
    const WireMessage first = one.frame_to(0);
    const WireMessage second = one.frame_to(0);
    const WireMessage third = one.frame_to(0);
    wire.send(first);
    wire.await([&] { return wire.frames[1] == 1; });

    WireMessage bad = second;
    std::string_view cause = ucx::frame_was_altered;
    SUBCASE("an altered payload") { bad.payload.back() ^= std::byte{1}; }
    SUBCASE("an altered header") { bad.header.front() ^= std::byte{1}; }
    SUBCASE("another frame's payload") { bad.payload = third.payload; }
    SUBCASE("a later frame that is moved forward") {
        bad = third;
        bad.header[offsetof(ucx::EncryptedEnvelope, number)] = std::byte{1};
    }
    SUBCASE("a replayed frame") { bad = first, cause = ucx::frame_was_replayed; }
    SUBCASE("a frame that is replayed before its turn") {
        wire.send(third);
        bad = third, cause = ucx::frame_was_replayed;
    }
    SUBCASE("a reflected frame") { bad = Writer(0).frame_to(1), cause = ucx::frame_was_reflected; }
    SUBCASE("an unencrypted frame") { bad.header = bytes_in(one.envelope_to(0)), cause = ucx::frame_is_unencrypted; }
    wire.send(bad);
    wire.await([&] { return !wire.faults.empty(); });

    wire.send(second);
    wire.send(third);
    wire.settle();
    CHECK(wire.frames[1] == 1);
    CHECK(wire.faults == std::vector{std::pair(1, cause)});
}

TEST_CASE("encrypted frames that overtake one another are delivered in order <ucx>") {
    Wire wire;
    Writer one(1);
    const WireMessage first = one.frame_to(0);
    wire.send(one.frame_to(0));
    wire.settle();
    CHECK(wire.frames[1] == 0);
    wire.send(first);
    wire.await([&] { return wire.frames[1] == 2; });
    CHECK(wire.faults.empty());
}

TEST_CASE("the answer to a ping does not count while an encrypted frame before it is missing <ucx>") {
    Wire wire;
    const auto idle = detail::make_ucx_transport(1, 3, {"lo"}, proofs_of_job(1), keys_of_job(1));
    wire.receiver->set_address(1, idle->address());
    REQUIRE(wire.receiver->ping(1));
    Writer one(1);
    const WireMessage withheld = one.frame_to(0);
    wire.send({bytes_in(one.cipher.encrypt(0, {{}, 1, ucx::Kind::receipt, 1, one.proofs(1, 0)}, {}, nullptr)), {}});
    wire.settle();
    CHECK_FALSE(wire.receiver->ping(1));
    wire.send(withheld);
    wire.await([&] { return wire.receiver->flush(); });
    CHECK(wire.frames[1] == 1);
}

TEST_CASE("another job's messages, and those for another rank, break no encrypted link <ucx>") {
    Wire wire;
    Writer stranger(1, 2);
    wire.send(stranger.frame_to(0));
    wire.send({bytes_in(stranger.envelope_to(0)), {}});
    wire.send({Bytes(8), {}});
    wire.send(Writer(1).frame_to(2));
    wire.settle();
    CHECK(wire.frames[1] == 0);
    wire.send(Writer(1).frame_to(0));
    wire.await([&] { return wire.frames[1] == 1; });
    CHECK(wire.faults.empty());
}

}  // namespace
}  // namespace tutti::test
