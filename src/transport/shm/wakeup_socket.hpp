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

    struct Attachment {
        Label label;
        Descriptor memory;
    };

    WakeupSocket();

    /// For the other ranks. Besides the name, which any user of the host can list, it holds a secret.
    const std::string& address() const noexcept { return address_; }

    /// Readable once another rank has woken this one or passed it memory.
    int descriptor() const noexcept { return socket_.get(); }

    /// Returns false if the kernel has no room for now. Waking a rank that has gone does nothing.
    bool wake(const std::string& address) const noexcept;

    /// Empties the socket, and keeps the memory from senders that know the secret. Returns whether there was a wake-up.
    bool drain();

    /// Like `drain`, but repeats any wake-up, which another thread may be waiting for.
    void receive_attachments();

    std::vector<Attachment> take_attachments() noexcept { return std::exchange(attachments_, {}); }

    /// Passes the host's `memory` to a rank, which wakes it too. It waits for room in that rank's socket.
    void pass_memory(const std::string& address, const Descriptor& memory) const;

    /// Returns false if the kernel has no room for now.
    bool try_pass_memory(const std::string& address, Label label, const Descriptor& memory) const noexcept;

    /// The host's memory, or nothing if that has not come yet.
    Descriptor take_host_memory();

private:
    bool send(const std::string& address, Label label, const Descriptor& memory, int flags) const noexcept;

    Descriptor socket_;
    std::string address_;
    std::vector<Attachment> attachments_;
};

/// Finds out whether wake-up sockets are within this process's reach, and wakes none.
class WakeupProbe {
public:
    WakeupProbe();

    bool reaches(const std::string& address) const noexcept;

private:
    Descriptor socket_;
};

}  // namespace tutti::detail
