#include "peer.hpp"

#include "base/descriptor.hpp"

#include <poll.h>

#include <cstring>
#include <random>
#include <stdexcept>
#include <string>
#include <thread>

namespace tutti::test {
namespace {

constexpr std::size_t largest_payload = 1 << 20;
constexpr std::size_t distinct_payloads = 4093;

/// Random bytes that every process agrees on, and that differ from one frame to the next.
const std::byte* content_of(const detail::FrameHeader& header) {
    static const std::vector<std::uint64_t> noise = [] {
        std::vector<std::uint64_t> words((largest_payload + distinct_payloads) / 8 + 1);
        std::mt19937_64 generator;
        for (std::uint64_t& word : words) word = generator();
        return words;
    }();
    return reinterpret_cast<const std::byte*>(noise.data()) + (header[0] * 101 + header[2]) % distinct_payloads;
}

detail::FrameHeader header_of(int from, int to, std::uint64_t number, std::size_t size) {
    return {static_cast<std::uint64_t>(from), static_cast<std::uint64_t>(to), number, ~std::uint64_t{size}};
}

}  // namespace

void require(bool condition, std::string_view expectation) {
    if (!condition) throw std::runtime_error("expected that " + std::string(expectation));
}

void eventually(std::string_view expectation, const std::function<bool()>& step) {
    const auto deadline = std::chrono::steady_clock::now() + wait_limit;
    for (int turn = 1; !step(); ++turn) {
        require(std::chrono::steady_clock::now() < deadline, expectation);
        if (turn % 256 == 0) std::this_thread::yield();
    }
}

Peer::Peer(std::unique_ptr<detail::Transport> transport, int rank, int size)
    : transport_(std::move(transport)),
      rank_(rank),
      sent_(size),
      received_(size),
      broken_(size),
      payload_(max_payload()) {
    require(max_payload() <= largest_payload, "there is content for the largest payload");
    for (int other = 0; other < size; ++other) {
        if (other != rank) others_.push_back(other);
    }
}

bool Peer::try_send(int peer, std::size_t size) {
    const detail::FrameHeader header = header_of(rank_, peer, sent_[peer], size);
    std::memcpy(payload_.data(), content_of(header), size);
    if (!transport_->try_send(peer, header, {payload_.data(), size})) return false;
    std::memset(payload_.data(), 0, size);
    ++sent_[peer];
    return true;
}

std::size_t Peer::fill(int peer, std::size_t size) {
    std::size_t taken = 0;
    do {
        for (; try_send(peer, size); taken += size) require(taken < std::size_t{64} << 20, "the room is bounded");
    } while (poll());
    return taken;
}

bool Peer::is_woken(std::chrono::milliseconds timeout) const {
    pollfd watched{.fd = transport_->descriptor(), .events = POLLIN, .revents = 0};
    return detail::checked(::poll(&watched, 1, static_cast<int>(timeout.count())), "wait for a wake-up") == 1;
}

void Peer::sleep_until(const std::function<bool()>& step) {
    eventually("the wait ends", [&] {
        if (step()) return true;
        if (poll() || !arm()) return false;
        require(is_woken(wait_limit), "a sleeping rank is woken");
        transport_->disarm();
        return false;
    });
}

void Peer::on_frame(int peer, const detail::FrameHeader& header, std::span<const std::byte> payload) {
    require(header == header_of(peer, rank_, received_[peer], payload.size()), "frames come in order, and whole");
    require(payload.empty() || std::memcmp(payload.data(), content_of(header), payload.size()) == 0,
            "a payload arrives unchanged");
    ++received_[peer];
}

void Peer::on_broken(int peer, std::string_view reason) {
    require(!broken_[peer] && !reason.empty(), "a broken connection is reported once, with a reason");
    broken_[peer] = true;
}

}  // namespace tutti::test
