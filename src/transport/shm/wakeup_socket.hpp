#pragma once

#include <cstdint>
#include <string>
#include <utility>
#include <vector>

#include "base/descriptor.hpp"

namespace tutti::detail {

/// A datagram socket with a random abstract name, through which the ranks of a host wake this one and hand it their
/// shared memory. It takes one descriptor however many ranks there are, and leaves nothing in the file system.
class WakeupSocket {
public:
    /// Says what memory is handed over: the host's, or a region of a rank's heap.
    struct Label {
        bool is_host_memory() const noexcept { return rank < 0; }

        std::int32_t rank = -1;
        std::uint32_t region = 0;
    };

    struct Parcel {
        Label label;
        Descriptor memory;
    };

    WakeupSocket();

    /// For the other ranks. Besides the name, which any user of the host can list, it holds a secret.
    const std::string& address() const noexcept { return address_; }

    /// Readable once somebody has rung.
    int descriptor() const noexcept { return socket_.get(); }

    /// Returns false if the kernel has no room for now. Ringing a rank that has gone does nothing.
    bool ring(const std::string& address) const noexcept;

    /// Forgets the rings so far, and keeps the parcels of those that know the secret. Returns whether anybody had rung.
    bool silence();

    /// The same, but for the sake of a thread that waits for the descriptor, a ring is not forgotten.
    void receive_parcels();

    std::vector<Parcel> take_parcels() noexcept { return std::exchange(parcels_, {}); }

    /// Rings, and passes the host's `memory` along. It waits for room.
    void hand_over(const std::string& address, const Descriptor& memory) const;

    /// Returns false if the kernel has no room for now.
    bool try_hand_over(const std::string& address, Label label, const Descriptor& memory) const noexcept;

    /// The host's memory, or nothing if that has not come yet.
    Descriptor take_host_memory();

private:
    bool send(const std::string& address, Label label, const Descriptor& memory, int flags) const noexcept;

    Descriptor socket_;
    std::string address_;
    std::vector<Parcel> parcels_;
};

}  // namespace tutti::detail
