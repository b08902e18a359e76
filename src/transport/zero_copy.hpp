#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <span>

namespace tutti::detail {

/// The most bytes that a rank keeps in copies that it has made to expose them.
inline constexpr std::size_t staging_bytes = 8 << 20;

/// Describes bytes of a rank's mapped memory to a neighbour, which is a rank on the same host.
struct MappedRange {
    std::uint64_t request_id = 0;  ///< Higher for each range that a rank exposes.
    std::uint64_t offset = 0;
    std::uint32_t region = 0;
    std::uint32_t size = 0;
};

/// Mapped zero-copy: a sender exposes a range of its memory, and the receiver reads it in place and never writes it.
///
/// A sender that fails cannot wait for its receiver, which may be frozen, so it revokes the range and reuses the bytes.
/// The receiver therefore checks after reading that the range is still exposed, and otherwise discards what it read.
class ZeroCopy {
public:
    /// False only if `expose` is sure to refuse bytes that begin at `data` and fit into a frame.
    virtual bool may_expose(const std::byte* /*data*/) const noexcept { return true; }

    /// Returns nothing if `peer` cannot read these bytes, or a copy of them, in place. They must not change until
    /// `withdraw`.
    virtual std::optional<MappedRange> expose(int peer, std::uint64_t request_id, std::span<const std::byte> bytes) = 0;

    enum class Outcome : std::uint8_t {
        released,     ///< The peer has read it, or never heard of it.
        unreachable,  ///< The peer could not map it.
        revoked,      ///< The peer may still be reading.
    };

    /// Call it once for each range that was exposed.
    virtual void withdraw(std::uint64_t request_id, Outcome ending) noexcept = 0;

    /// The address of `peer`'s range in this process, valid until the transport is next called. Null if it is not
    /// mapped.
    virtual const std::byte* locate(int peer, const MappedRange& range) = 0;

    virtual bool is_still_exposed(int peer, const MappedRange& range) const noexcept = 0;

protected:
    ~ZeroCopy() = default;
};

/// Remote reads: a sender exposes a range of any memory, and the receiver's network device copies it from there.
///
/// Either end can take its buffer back without the other's help, which may be frozen. A read that fails harms no frame,
/// so the message can still go in frames. A sink may call these functions.
class RemoteReads {
public:
    /// Returns what `peer` needs to read `bytes`, or nothing if frames suit them better. The description begins with
    /// `request_id`, fits a frame, and is valid until the next call.
    virtual std::span<const std::byte> expose(int peer, std::uint64_t request_id, std::span<const std::byte> bytes) = 0;

    /// Call it once for each range that was exposed. A read that has not got all of the range by now fails.
    virtual void withdraw(std::uint64_t request_id) noexcept = 0;

    /// Starts to read a range of `size` bytes into `to`, or into the transport's own memory if that is null. Unless
    /// this returns false, a later `Transport::poll` passes `token` to `FrameSink::on_read`.
    virtual bool start(int peer, std::span<const std::byte> description, std::byte* to, std::size_t size,
                       void* token) = 0;

    /// For a read that the sink has not been told of, and now never will be. From its return on, nothing writes to the
    /// read's `to`. It may wait a moment for this host's device, but never for the peer.
    virtual void cancel(void* token) noexcept = 0;

protected:
    ~RemoteReads() = default;
};

}  // namespace tutti::detail
