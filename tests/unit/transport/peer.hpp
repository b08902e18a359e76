// One end of a transport under test: it sends numbered frames, and checks the order and content of all that arrive.
#pragma once

#include "transport/transport.hpp"

#include <chrono>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <memory>
#include <string_view>
#include <vector>

namespace tutti::test {

/// Only a broken transport takes this long.
inline constexpr std::chrono::seconds wait_limit{30};

/// Throws unless `condition` holds. Unlike doctest's checks, it also fails a test from a forked rank.
void require(bool condition, std::string_view expectation);

/// Calls `step` until it returns true, or throws once `wait_limit` has passed.
void eventually(std::string_view expectation, const std::function<bool()>& step);

class Peer final : detail::FrameSink {
public:
    Peer(std::unique_ptr<detail::Transport> transport, int rank, int size);

    int rank() const { return rank_; }
    detail::Transport& transport() const { return *transport_; }
    std::size_t max_payload() const { return transport_->max_payload(); }
    std::uint64_t sent(int peer) const { return sent_[peer]; }
    std::uint64_t received(int peer) const { return received_[peer]; }
    bool broken(int peer) const { return broken_[peer]; }

    /// Overwrites the payload as soon as the transport has taken it.
    bool try_send(int peer, std::size_t size);

    /// Sends frames of `size` bytes until one is refused and polling makes no room. Returns the bytes that were taken.
    std::size_t fill(int peer, std::size_t size);

    bool poll() { return transport_->poll(others_, *this); }
    bool arm() { return transport_->arm(others_); }
    bool is_woken(std::chrono::milliseconds timeout = {}) const;

    /// Polls until `step` returns true, and sleeps whenever the transport allows it. Throws if a wake-up is lost.
    void sleep_until(const std::function<bool()>& step);

    void close() { transport_.reset(); }

private:
    void on_frame(int peer, const detail::FrameHeader& header, std::span<const std::byte> payload) override;
    void on_broken(int peer, std::string_view reason) override;

    std::unique_ptr<detail::Transport> transport_;
    int rank_;
    std::vector<int> others_;
    std::vector<std::uint64_t> sent_;
    std::vector<std::uint64_t> received_;
    std::vector<bool> broken_;
    std::vector<std::byte> payload_;
};

}  // namespace tutti::test
