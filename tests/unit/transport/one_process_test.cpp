// What `Transport` promises, checked with every rank's end in this process, so that the test decides who polls when.
#include "networks.hpp"
#include "peer.hpp"
#include "support/skip.hpp"
#include "transport/shm/cross_memory.hpp"
#include "transport/shm/heap.hpp"
#include "transport/shm/memory_file.hpp"
#include "transport/shm/ring_buffer.hpp"

#include <doctest/doctest.h>

#include <algorithm>
#include <atomic>
#include <cerrno>
#include <cstdlib>
#include <deque>
#include <future>
#include <new>
#include <numeric>
#include <random>

namespace {

std::atomic<std::size_t> allocations = 0;

}  // namespace

void* operator new(std::size_t size) {
    ++allocations;
    if (void* memory = std::malloc(std::max<std::size_t>(size, 1))) return memory;
    throw std::bad_alloc();
}
void operator delete(void* memory) noexcept { std::free(memory); }
void operator delete(void* memory, std::size_t) noexcept { std::free(memory); }

namespace tutti::test {
namespace {

template <class Kind>
std::deque<Peer> make_peers(int size) {
    Kind network(size);
    std::vector<std::string> addresses(size);
    for (int rank = 0; rank < size; ++rank) addresses[rank] = network.open(rank);
    std::deque<Peer> peers;
    for (int rank = 0; rank < size; ++rank) peers.emplace_back(network.connect(rank, addresses), rank, size);
    return peers;
}

/// Polls both ends until `step` returns true.
void drive(Peer& one, Peer& other, std::string_view expectation, const std::function<bool()>& step) {
    eventually(expectation, [&] {
        if (step()) return true;
        one.poll();
        other.poll();
        return false;
    });
}

void send(Peer& from, Peer& to, std::size_t size) {
    drive(from, to, "room is made", [&] { return from.try_send(to.rank(), size); });
}

bool has_all(const Peer& to, const Peer& from) { return to.received(from.rank()) == from.sent(to.rank()); }

void deliver(Peer& from, Peer& to) {
    drive(from, to, "every frame arrives", [&] { return has_all(to, from) && !from.transport().busy(); });
}

void greet(Peer& one, Peer& other) {
    send(one, other, 1);
    send(other, one, 1);
    drive(one, other, "greetings arrive", [&] { return has_all(one, other) && has_all(other, one); });
}

/// Going one frame at a time finds the one that the kernel takes only in part.
void fill_until_busy(Peer& from, const Peer& to) {
    for (int frame = 0; frame < 200 && from.try_send(to.rank(), from.max_payload()); ++frame) {
        if (from.transport().busy()) return;
    }
}

TEST_CASE_TEMPLATE("frames of every size arrive whole and in order", Kind, Shm, Ucx, EncryptedUcx) {
    auto peers = make_peers<Kind>(2);
    const std::size_t largest = peers[0].max_payload();
    CHECK(largest % 64 == 0);
    CHECK(largest == peers[1].max_payload());

    std::vector<std::size_t> sizes(600);
    std::iota(sizes.begin(), sizes.end(), 0);
    for (std::size_t edge = 1024; edge <= largest; edge *= 2) {
        for (std::size_t size = edge - 80; size <= std::min(edge + 8, largest); ++size) sizes.push_back(size);
    }
    SUBCASE("ascending") {}
    SUBCASE("shuffled") { std::ranges::shuffle(sizes, std::mt19937{}); }
    for (const std::size_t size : sizes) send(peers[0], peers[1], size);
    deliver(peers[0], peers[1]);
    CHECK(peers[1].received(0) == sizes.size());
}

TEST_CASE_TEMPLATE("many ranks all send to one another at once", Kind, Shm, Ucx) {
    constexpr int size = 12;
    constexpr std::uint64_t frames = 20;
    auto peers = make_peers<Kind>(size);
    std::mt19937 random;
    eventually("every frame arrives", [&] {
        bool done = true;
        for (Peer& from : peers) {
            from.poll();
            for (const Peer& to : peers) {
                if (&to == &from) continue;
                if (from.sent(to.rank()) < frames) from.try_send(to.rank(), from.max_payload() >> random() % 18);
                done = done && to.received(from.rank()) == frames;
            }
        }
        return done;
    });
    for (const Peer& peer : peers) CHECK_FALSE(peer.broken((peer.rank() + 1) % size));
}

TEST_CASE_TEMPLATE("a stalled peer takes bounded room, blocks no other, and loses nothing", Kind, Shm, Ucx,
                   EncryptedUcx) {
    auto peers = make_peers<Kind>(3);
    SUBCASE("never heard from") {}
    SUBCASE("heard from") { greet(peers[0], peers[1]); }
    CHECK(peers[0].fill(1, peers[0].max_payload()) <= 16 << 20);

    for (int frame = 0; frame < 50; ++frame) send(peers[0], peers[2], peers[0].max_payload());
    drive(peers[0], peers[2], "the other peer gets its frames", [&] { return peers[2].received(0) == 50; });
    deliver(peers[0], peers[1]);
}

TEST_CASE("any number of stalled peers share bounded room, and starve no other <ucx>") {
    constexpr int size = 150;
    Ucx network(size);
    // One end that never polls stands for all the stalled ranks.
    std::vector<std::string> addresses(size, network.open(2));
    for (const int rank : {0, 1}) addresses[rank] = network.open(rank);
    Peer sender(network.connect(0, addresses), 0, size);
    Peer receiver(network.connect(1, addresses), 1, size);

    std::size_t taken = 0;
    for (int peer = 2; peer < size; ++peer) taken += sender.fill(peer, sender.max_payload());
    CHECK(taken <= (16 << 20) + size * sender.max_payload());
    for (int frame = 0; frame < 20; ++frame) send(sender, receiver, sender.max_payload());
    drive(sender, receiver, "the other peer gets its frames", [&] { return receiver.received(0) == 20; });
}

TEST_CASE_TEMPLATE("frames arrive without their sender's help once it is not busy", Kind, Shm, Ucx) {
    auto peers = make_peers<Kind>(2);
    greet(peers[0], peers[1]);
    fill_until_busy(peers[0], peers[1]);
    eventually("the sender stops being busy", [&] {
        if (!peers[0].transport().busy()) return true;
        peers[1].poll();
        peers[0].poll();
        return false;
    });
    peers[1].sleep_until([&] { return has_all(peers[1], peers[0]); });
    CHECK(peers[1].received(0) > 1);
}

TEST_CASE_TEMPLATE("an idle rank can sleep, and a frame wakes it", Kind, Shm, Ucx, EncryptedUcx) {
    auto peers = make_peers<Kind>(2);
    SUBCASE("the first frame") {}
    SUBCASE("a later frame") { greet(peers[0], peers[1]); }
    drive(peers[0], peers[1], "the rank goes to sleep", [&] { return peers[1].arm() && !peers[1].is_woken(); });

    REQUIRE(peers[0].try_send(1, 8));
    eventually("the frame wakes the rank", [&] {
        peers[0].poll();
        return peers[1].is_woken();
    });
    peers[1].transport().disarm();
    deliver(peers[0], peers[1]);
}

TEST_CASE_TEMPLATE("room for a refused frame wakes its sender", Kind, Shm, Ucx, EncryptedUcx) {
    auto peers = make_peers<Kind>(2);
    greet(peers[0], peers[1]);
    eventually("the sender goes to sleep", [&] {
        peers[0].fill(1, peers[0].max_payload());
        return peers[0].arm() && !peers[0].is_woken();
    });
    eventually("room wakes the sender", [&] {
        peers[1].poll();
        return peers[0].is_woken();
    });
    peers[0].transport().disarm();
    send(peers[0], peers[1], peers[0].max_payload());
    deliver(peers[0], peers[1]);
    CHECK(has_all(peers[1], peers[0]));
}

TEST_CASE_TEMPLATE("threads can take turns with a transport", Kind, Shm, Ucx) {
    auto peers = make_peers<Kind>(2);
    const auto take_turn = [&] {
        send(peers[0], peers[1], peers[0].max_payload());
        send(peers[1], peers[0], 8);
        peers[0].arm();
        peers[0].transport().disarm();
    };
    for (int round = 0; round < 20; ++round) {
        std::async(std::launch::async, take_turn).get();
        take_turn();
    }
    drive(peers[0], peers[1], "all arrive", [&] { return peers[0].received(1) == 40 && peers[1].received(0) == 40; });
    CHECK_NOTHROW(std::async(std::launch::async, [&] { peers.clear(); }).get());
}

TEST_CASE_TEMPLATE("flushing covers the frames sent since the last flush", Kind, Shm, Ucx, EncryptedUcx) {
    auto peers = make_peers<Kind>(2);
    CHECK(peers[0].transport().flush());
    for (int round = 0; round < 2; ++round) {
        peers[0].fill(1, peers[0].max_payload());
        drive(peers[0], peers[1], "the flush ends", [&] { return peers[0].transport().flush(); });
    }
    peers[0].close();
    peers[1].transport().forget(0);
    peers[1].sleep_until([&] { return has_all(peers[1], peers[0]); });
}

TEST_CASE_TEMPLATE("nothing waits for a stalled peer once it is forgotten", Kind, Shm, Ucx, EncryptedUcx) {
    auto peers = make_peers<Kind>(3);
    SUBCASE("never heard from") {}
    SUBCASE("heard from") { greet(peers[0], peers[1]); }
    detail::Transport& transport = peers[0].transport();
    fill_until_busy(peers[0], peers[1]);
    peers[0].fill(1, peers[0].max_payload());
    transport.flush();

    transport.forget(1);
    transport.forget(1);
    peers[0].sleep_until([&] { return transport.flush() && !transport.busy(); });
    for (int frame = 0; frame < 100; ++frame) REQUIRE(peers[0].try_send(1, peers[0].max_payload()));
    CHECK_FALSE(transport.busy());
    greet(peers[0], peers[2]);
}

/// `stalled` is rank 1. Small frames fill a socket to its last byte, which leaves no room for UCX's own last message.
void fill_and_forget(Peer& sender, Peer& stalled) {
    send(sender, stalled, 1);
    deliver(sender, stalled);
    send(stalled, sender, 1);
    deliver(stalled, sender);
    sender.fill(1, 1000);
    sender.transport().forget(1);
}

TEST_CASE("a peer whose socket is quite full can be forgotten, and holds up nobody") {
    auto peers = make_peers<Ucx>(3);
    fill_and_forget(peers[0], peers[1]);
    greet(peers[0], peers[2]);
    CHECK(peers[2].received(0) == 1);
    CHECK_NOTHROW(peers[0].close());
}

TEST_CASE("a forgotten peer whose socket is quite full may end") {
    auto peers = make_peers<Ucx>(3);
    fill_and_forget(peers[0], peers[1]);
    peers[0].transport().busy();
    greet(peers[0], peers[2]);
    peers[1].close();
    for (int turn = 0; turn < 2000; ++turn) {
        peers[0].poll();
        peers[0].transport().busy();
    }
    CHECK(peers[2].received(0) == 1);
    CHECK_NOTHROW(peers[0].close());
}

TEST_CASE_TEMPLATE("nothing waits for a forgotten peer that only ever sent", Kind, Shm, Ucx) {
    auto peers = make_peers<Kind>(3);
    send(peers[1], peers[0], 8);
    deliver(peers[1], peers[0]);
    greet(peers[0], peers[2]);
    peers[0].transport().forget(1);
    fill_until_busy(peers[0], peers[2]);
    drive(peers[0], peers[2], "the sender stops being busy", [&] { return !peers[0].transport().busy(); });
    deliver(peers[0], peers[2]);
    CHECK(peers[2].received(0) > 1);
}

TEST_CASE_TEMPLATE("closing does not wait for a stalled peer", Kind, Shm, Ucx, EncryptedUcx) {
    auto peers = make_peers<Kind>(2);
    SUBCASE("never heard from") {}
    SUBCASE("heard from") { greet(peers[0], peers[1]); }
    peers[1].fill(0, peers[1].max_payload());
    fill_until_busy(peers[0], peers[1]);
    peers[0].fill(1, peers[0].max_payload());
    const auto start = std::chrono::steady_clock::now();
    peers[0].close();
    CHECK(std::chrono::steady_clock::now() - start < std::chrono::seconds(10));
}

TEST_CASE("cross-memory attach copies a range until it is invalidated, and not after <shm>") {
    const std::array bytes{std::byte{1}, std::byte{2}, std::byte{3}};
    std::array<std::byte, 3> copy{};
    std::uint64_t cookie = 0;
    const detail::CrossMemoryRange range(bytes, cookie);
    const bool is_allowed = range.copy_to(copy.data()) || (errno != EPERM && errno != ENOSYS);
    SKIP_IF(!is_allowed);
    CHECK(copy == bytes);
    detail::CrossMemoryRange::invalidate(cookie);
    CHECK_FALSE(range.copy_to(copy.data()));
    const detail::CrossMemoryRange next(bytes, cookie);
    CHECK_FALSE(range.copy_to(copy.data()));
}

TEST_CASE("cross-memory attach copies a range into any number of buffers <shm>") {
    constexpr std::size_t buffers = 150;
    std::vector<std::byte> bytes;
    std::vector<std::byte> expected(2 * buffers);
    std::vector<detail::ScatterList::Entry> entries;
    for (std::size_t index = 0; index < buffers; ++index) {
        entries.push_back({2 * (buffers - 1 - index), 1});
        expected[entries.back().offset] = bytes.emplace_back(static_cast<std::byte>(index + 1));
    }
    std::vector<std::byte> copy(expected.size());
    std::uint64_t cookie = 0;
    const bool has_copied = detail::CrossMemoryRange(bytes, cookie).copy_to(detail::ScatterList(copy.data(), entries));
    SKIP_IF(!has_copied && (errno == EPERM || errno == ENOSYS));
    CHECK(has_copied);
    CHECK(copy == expected);
}

TEST_CASE("an exposed range shows mapped bytes as they are, and its reader notices when it is revoked <shm>") {
    auto peers = make_peers<Shm>(2);
    detail::ZeroCopy& owner = *peers[0].transport().zero_copy();
    detail::ZeroCopy& reader = *peers[1].transport().zero_copy();
    constexpr std::size_t size = 5000;
    const std::vector<std::byte> ordinary(size);
    CHECK_FALSE(owner.expose(1, 1, ordinary).has_value());

    const std::span bytes(static_cast<std::byte*>(detail::MappedHeap::instance().allocate(size)), size);
    const detail::MappedRange first = owner.expose(1, 2, bytes).value_or(detail::MappedRange{});
    const detail::MappedRange second = owner.expose(1, 3, bytes.subspan(7)).value_or(detail::MappedRange{});
    REQUIRE(second.size == size - 7);
    bytes[7] = std::byte{42};
    CHECK(reader.locate(0, first)[7] == std::byte{42});
    CHECK(reader.locate(0, second)[0] == std::byte{42});
    CHECK(reader.locate(0, first) != bytes.data());

    // However many come and go meanwhile, revoking one range affects no other.
    using enum detail::ZeroCopy::Outcome;
    owner.withdraw(first.request_id, revoked);
    for (std::uint64_t request_id = 4; request_id < 1000; ++request_id) {
        const auto range = owner.expose(1, request_id, bytes);
        if (!range) continue;
        REQUIRE(reader.is_still_exposed(0, *range));
        owner.withdraw(request_id, request_id % 3 == 0 ? revoked : released);
    }
    CHECK_FALSE(reader.is_still_exposed(0, first));
    CHECK(reader.is_still_exposed(0, second));

    peers[1].transport().forget(0);
    CHECK(reader.locate(0, second) == nullptr);
    detail::MappedHeap::instance().deallocate(bytes.data(), size);
}

TEST_CASE("a ring buffer that rewinds uses little of its memory, yet has room for as much as any other <shm>") {
    constexpr std::size_t capacity = 1 << 20;
    const detail::Mapping memory(detail::Descriptor(), detail::RingBuffer::footprint(capacity));
    detail::RingBufferWriter writer(memory.at(0), capacity, true);
    detail::RingBufferReader reader(memory.at(0), capacity, true);
    std::vector<std::byte> payload(20'000);
    const std::byte* furthest = nullptr;
    const auto read = [&](std::uint64_t number) {
        REQUIRE(reader.has_frame());
        const detail::FrameView frame = reader.front();
        REQUIRE(frame.header->front() == number);
        REQUIRE(std::ranges::count(frame.payload, static_cast<std::byte>(number)) == std::ssize(payload));
        furthest = std::max(furthest, frame.payload.data());
        reader.pop();
    };
    const auto write = [&](std::uint64_t number) {
        std::ranges::fill(payload, static_cast<std::byte>(number));
        return writer.try_write({number}, payload);
    };
    for (std::uint64_t number = 0; number < 200; ++number) {
        REQUIRE(write(number));
        read(number);
    }
    CHECK(furthest < memory.at(capacity / 8));

    std::uint64_t written = 0;
    while (write(written)) ++written;
    CHECK(written >= capacity / payload.size() - 1);
    for (std::uint64_t number = 0; number < written; ++number) read(number);
}

TEST_CASE("by default either end may close at any turn of a first contact <ucx>") {
    for (int turn = 0; turn < 16; ++turn) {
        auto peers = make_peers<Ucx>(3);
        REQUIRE(peers[0].try_send(1, peers[0].max_payload()));
        for (int step = 0; step < turn / 2 * 2; ++step) {
            peers[step % 2].poll();
            std::this_thread::sleep_for(
                std::chrono::milliseconds(1));  // UCX accepts connections on a thread of its own
        }
        peers[turn % 2].close();
        Peer& survivor = peers[1 - turn % 2];
        greet(survivor, peers[2]);
        CHECK(peers[2].received(survivor.rank()) == 1);
    }
}

TEST_CASE("frames without the right proof are dropped, and take no peer's place <ucx>") {
    detail::ProofSource wrong = proofs_of_job(2);
    SUBCASE("another job's") {}
    SUBCASE("that of the way back") {
        wrong = [](int from, int to) { return proofs_of_job(1)(to, from); };
    }
    Ucx network(2);
    const std::vector<std::string> addresses{network.open(0), network.open(1)};
    Peer zero(network.connect(0, addresses), 0, 2);
    Peer one(network.connect(1, addresses), 1, 2);
    auto transport = detail::make_ucx_transport(1, 2, {"lo"}, wrong);
    transport->set_addresses({addresses[0], ""});
    Peer stranger(std::move(transport), 1, 2);

    for (int frame = 0; frame < 40; ++frame) send(stranger, zero, frame % 2 == 0 ? 8 : stranger.max_payload());
    stranger.transport().flush();
    drive(stranger, zero, "the frames are on their way", [&] { return !stranger.transport().busy(); });
    for (int turn = 0; turn < 100; ++turn) {
        zero.poll();
        stranger.poll();
    }
    CHECK(zero.received(1) == 0);
    CHECK_FALSE(stranger.transport().flush());
    stranger.close();

    greet(zero, one);
    drive(one, zero, "the peer gets its receipt", [&] { return one.transport().flush(); });
    CHECK(zero.received(1) == 1);
    CHECK_FALSE(zero.broken(1));
}

TEST_CASE_TEMPLATE("by default a warm small frame allocates nothing", Kind, Shm, Ucx, EncryptedUcx) {
    auto peers = make_peers<Kind>(2);
    greet(peers[0], peers[1]);
    greet(peers[0], peers[1]);
    const std::size_t before = allocations;
    for (int frame = 0; frame < 200; ++frame) {
        require(peers[0].try_send(1, 8), "there is room");
        while (!has_all(peers[1], peers[0]) || peers[0].transport().busy()) {
            peers[0].poll();
            peers[1].poll();
        }
    }
    const std::size_t after = allocations;
    CHECK(after == before);
}

}  // namespace
}  // namespace tutti::test
