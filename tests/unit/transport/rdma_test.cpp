// What the UCX transport does on RDMA. Most cases need a device, which scripts/test-rdma provides.
#include "networks.hpp"
#include "peer.hpp"
#include "support/skip.hpp"
#include "transport/ucx/capabilities.hpp"
#include "transport/ucx/exposed_ranges.hpp"
#include "transport/ucx/wakeup.hpp"

#include <doctest/doctest.h>

#include <poll.h>
#include <sys/eventfd.h>
#include <sys/mman.h>

#include <algorithm>
#include <array>
#include <cstring>
#include <map>

namespace tutti::test {
namespace {

constexpr std::size_t range_size = 1 << 20;

bool is_readable(int descriptor, std::chrono::milliseconds timeout) {
    pollfd watched{.fd = descriptor, .events = POLLIN, .revents = 0};
    return ::poll(&watched, 1, static_cast<int>(timeout.count())) == 1;
}

bool is_filled(std::span<const std::byte> bytes, int value) {
    return bytes.size() == range_size && bytes.front() == static_cast<std::byte>(value) &&
           std::memcmp(bytes.data(), bytes.data() + 1, bytes.size() - 1) == 0;
}

class Pages {
public:
    explicit Pages(int value) { replace(value); }
    Pages(const Pages&) = delete;
    ~Pages() { ::munmap(data_, range_size); }

    std::span<std::byte> bytes() const { return {static_cast<std::byte*>(data_), range_size}; }
    void fill(int value) const { std::memset(data_, value, range_size); }
    void protect(int access) const { REQUIRE(::mprotect(data_, range_size, access) == 0); }

    /// Puts other memory at the same address.
    void replace(int value) {
        const int flags = MAP_PRIVATE | MAP_ANONYMOUS | (data_ != nullptr ? MAP_FIXED : 0);
        data_ = ::mmap(data_, range_size, PROT_READ | PROT_WRITE, flags, -1, 0);
        REQUIRE(data_ != MAP_FAILED);
        fill(value);
    }

private:
    void* data_ = nullptr;
};

/// Rank 1 reads what rank 0 exposes.
class ReadingPair final : public detail::FrameSink {
public:
    using Description = std::vector<std::byte>;

    ReadingPair() {
        Ucx network(2);
        const std::vector<std::string> addresses{network.open(0), network.open(1)};
        owner = network.connect(0, addresses);
        reader = network.connect(1, addresses);
        REQUIRE(detail::NetworkTraits::of(addresses[0]).has_rdma);
        REQUIRE(owner->remote_reads() != nullptr);
    }

    Description expose(const Pages& pages) {
        const std::span description = owner->remote_reads()->expose(1, ++last_request_, pages.bytes());
        return {description.begin(), description.end()};
    }

    void withdraw_last() const { owner->remote_reads()->withdraw(last_request_); }

    /// `to` is also the token, and may be null.
    void start(const Description& description, Pages* to) {
        outcomes.erase(to);
        REQUIRE(reader->remote_reads()->start(0, description, to != nullptr ? to->bytes().data() : nullptr, range_size,
                                              to != nullptr ? static_cast<void*>(to) : this));
    }

    void poll() {
        if (!is_owner_frozen) owner->poll({}, *this);
        reader->poll({}, *this);
    }

    /// Returns whether the read has succeeded.
    bool finish(Pages* to) {
        eventually("the read ends", [&] {
            poll();
            return outcomes.contains(to);
        });
        return !outcomes[to].empty();
    }

    /// One whole message.
    bool move(const Pages& from, Pages* to) {
        start(expose(from), to);
        const bool succeeds = finish(to);
        withdraw_last();
        return succeeds;
    }

    /// The frame is behind whatever the device had to do before.
    void pass_frame() {
        const int before = frames_;
        REQUIRE(owner->try_send(1, {}, {}));
        eventually("the frame arrives", [&] {
            owner->poll({}, *this);
            reader->poll({}, *this);
            return frames_ > before;
        });
    }

    std::unique_ptr<detail::Transport> owner;
    std::unique_ptr<detail::Transport> reader;
    bool is_owner_frozen = false;
    std::map<void*, std::span<const std::byte>> outcomes;

private:
    void on_frame(int, const detail::FrameHeader&, std::span<const std::byte>) override { ++frames_; }
    void on_broken(int, std::string_view reason) override { FAIL(reason); }

    void on_read(void* token, std::span<const std::byte> bytes) override {
        if (token == this) kept_.assign(bytes.begin(), bytes.end());
        outcomes[token == this ? nullptr : token] = token == this ? kept_ : bytes;
    }

    std::uint64_t last_request_ = 0;
    int frames_ = 0;
    std::vector<std::byte> kept_;
};

TEST_CASE("a remote read needs no processor to touch either buffer, nor the owner's help <rdma>") {
    SKIP_IF(!has_rdma());
    ReadingPair pair;
    const Pages from(1);
    Pages to(0);
    REQUIRE(pair.move(from, &to));

    pair.is_owner_frozen = true;
    const auto description = pair.expose(from);
    from.fill(2);  // a copy would have the old bytes
    from.protect(PROT_NONE);
    pair.start(description, &to);
    to.protect(PROT_NONE);
    CHECK(pair.finish(&to));
    to.protect(PROT_READ);
    CHECK(pair.outcomes[&to].data() == to.bytes().data());
    CHECK(is_filled(to.bytes(), 2));
    pair.withdraw_last();
}

TEST_CASE("a remote read sees the memory that is at its addresses now <rdma>") {
    SKIP_IF(!has_rdma());
    ReadingPair pair;
    Pages from(0);
    Pages to(0);
    for (int value = 1; value < 4; ++value) {
        from.replace(value);
        to.replace(0);
        REQUIRE(pair.move(from, &to));
        CHECK(is_filled(to.bytes(), value));
        REQUIRE(pair.move(from, nullptr));
        CHECK(is_filled(pair.outcomes[nullptr], value));
    }
}

TEST_CASE("a read of a withdrawn range fails, and harms neither frames nor later reads <rdma>") {
    SKIP_IF(!has_rdma());
    ReadingPair pair;
    const Pages from(1);
    Pages to(0);
    for (int round = 0; round < 3; ++round) {
        const auto stale = pair.expose(from);
        pair.withdraw_last();
        const auto fresh = pair.expose(from);
        pair.start(stale, &to);
        CHECK_FALSE(pair.finish(&to));
        pair.pass_frame();
        pair.start(fresh, &to);
        CHECK(pair.finish(&to));
        pair.withdraw_last();
    }
}

TEST_CASE("a read fails if its key has passed to a later range <rdma>") {
    SKIP_IF(!has_rdma());
    ReadingPair pair;
    const Pages from(1);
    Pages to(0);
    const auto stale = pair.expose(from);
    pair.withdraw_last();
    auto reused = pair.expose(from);
    std::ranges::copy_n(stale.begin(), sizeof(detail::ucx::RemoteRange), reused.begin());  // all but the keys
    pair.start(reused, &to);
    CHECK_FALSE(pair.finish(&to));
    CHECK(is_filled(to.bytes(), 1));  // so the device had no objection
    pair.withdraw_last();
}

TEST_CASE("nothing writes to the buffer of a cancelled read, however far it has got <rdma>") {
    SKIP_IF(!has_rdma());
    ReadingPair pair;
    const Pages from(1);
    std::array<Pages, 4> to{Pages(0), Pages(0), Pages(0), Pages(0)};
    SUBCASE("before the first connection") {}
    SUBCASE("on a connection") { REQUIRE(pair.move(from, to.data())); }
    pair.outcomes.clear();
    pair.is_owner_frozen = true;
    const auto description = pair.expose(from);
    for (Pages& one : to) pair.start(description, &one);
    for (Pages& one : to) {
        pair.reader->remote_reads()->cancel(&one);
        one.fill(7);
    }

    pair.is_owner_frozen = false;
    pair.pass_frame();
    pair.start(description, nullptr);
    CHECK(pair.finish(nullptr));
    CHECK(pair.outcomes.size() == 1);
    for (const Pages& one : to) CHECK(is_filled(one.bytes(), 7));
    pair.withdraw_last();
}

TEST_CASE("a read from a rank that ended before it answered fails, and the reader closes in good order <rdma>") {
    SKIP_IF(!has_rdma());
    ReadingPair pair;
    const Pages from(1);
    Pages to(0);
    const auto description = pair.expose(from);
    pair.withdraw_last();
    pair.owner.reset();
    pair.is_owner_frozen = true;
    pair.start(description, &to);
    pair.reader->forget(0);
    CHECK_FALSE(pair.finish(&to));
    CHECK(is_filled(to.bytes(), 0));
}

TEST_CASE("read-only memory is read rightly or left to frames <rdma>") {
    SKIP_IF(!has_rdma());
    ReadingPair pair;
    const Pages from(1);
    Pages to(0);
    from.protect(PROT_READ);
    if (const auto description = pair.expose(from); !description.empty()) {
        pair.withdraw_last();
        CHECK((pair.move(from, &to) && is_filled(to.bytes(), 1)));
    }
    from.protect(PROT_READ | PROT_WRITE);
    CHECK(pair.move(from, &to));
}

TEST_CASE("the end of a remote read wakes a sleeping rank <rdma>") {
    SKIP_IF(!has_rdma());
    ReadingPair pair;
    const Pages from(1);
    Pages to(0);
    REQUIRE(pair.move(from, &to));
    pair.start(pair.expose(from), &to);
    while (!pair.outcomes.contains(&to)) {
        if (!pair.reader->poll({}, pair) && pair.reader->arm({}))
            REQUIRE(is_readable(pair.reader->descriptor(), std::chrono::seconds(2)));
    }
    CHECK(is_filled(pair.outcomes[&to], 1));
    pair.withdraw_last();
}

TEST_CASE("a small frame leaves the transport nothing to do that would need the progress thread <rdma>") {
    SKIP_IF(!has_rdma());
    ReadingPair pair;
    pair.pass_frame();
    const std::array<std::byte, 1024> payload{};
    for (const std::size_t size : {0, 8, 64, 1024}) {
        eventually("the transport is idle", [&] {
            pair.poll();
            return !pair.owner->busy();
        });
        REQUIRE(pair.owner->try_send(1, {}, std::span(payload).first(size)));
        CHECK_FALSE(pair.owner->busy());
    }
}

TEST_CASE("UCX's reports tell the kinds of transport apart") {
    using detail::ucx::Capabilities;
    const auto tcp = Capabilities::from_text("#      resource 0  :  md 0  dev 0  flags -- tcp/eth0\n");
    CHECK((tcp.has_tcp && !tcp.has_rdma && !tcp.lacks_events));
    const auto roce = Capabilities::from_text("#      resource 1  :  md 1  dev 1  flags -- rc_mlx5/mlx5_0:1\n");
    CHECK((!roce.has_tcp && roce.has_reliable_connections && !roce.lacks_events));
    const auto efa = Capabilities::from_text("#      resource 1  :  md 1  dev 1  flags -- srd/rdmap0s6:1\n");
    CHECK((efa.has_rdma && !efa.has_reliable_connections && efa.lacks_events));
}

TEST_CASE("a device without events is polled while the rank waits for it, and only then") {
    const detail::Descriptor silent(::eventfd(0, EFD_CLOEXEC));
    detail::ucx::Wakeup wakeup(std::array{silent.get()}, true);
    for (int round = 0; round < 3; ++round) {
        wakeup.arm(true);
        CHECK(is_readable(wakeup.descriptor(), wait_limit));
    }
    wakeup.arm(false);
    CHECK_FALSE(is_readable(wakeup.descriptor(), std::chrono::milliseconds(5)));
    ::eventfd_write(silent.get(), 1);
    CHECK(is_readable(wakeup.descriptor(), {}));
}

}  // namespace
}  // namespace tutti::test
