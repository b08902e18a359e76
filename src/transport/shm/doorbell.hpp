#pragma once

#include <string>

#include "base/descriptor.hpp"

namespace tutti::detail {

/// A datagram socket with a random abstract name, through which the ranks of a host wake this one and hand it their
/// shared memory. It takes one descriptor however many ranks there are, and leaves nothing in the file system.
class Doorbell {
public:
    Doorbell();

    /// For the other ranks. Besides the name, which any user of the host can list, it holds a secret.
    const std::string& address() const noexcept { return address_; }

    /// Readable once somebody has rung.
    int descriptor() const noexcept { return socket_.get(); }

    /// Returns false if the kernel has no room for now. Ringing a rank that has gone does nothing.
    bool ring(const std::string& address) const noexcept;

    /// Forgets the rings so far.
    void silence() const noexcept;

    /// Rings, and passes `memory` along. Unless it `waits` for room, it passes over a socket that others have filled.
    void hand_over(const std::string& address, const Descriptor& memory, bool waits = true) const;

    /// What a rank that knows the secret has handed over, or nothing if that has not come yet.
    Descriptor take_handed_over() const;

private:
    Descriptor socket_;
    std::string address_;
};

}  // namespace tutti::detail
