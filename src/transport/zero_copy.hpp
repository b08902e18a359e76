#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <span>

namespace tutti::detail {

/// Some bytes of a rank's memory, as it describes them to a neighbour that is to read them where they are.
struct MappedRange {
    std::uint64_t ticket = 0;  ///< Each of a rank's windows has a higher one than the last.
    std::uint64_t offset = 0;
    std::uint32_t region = 0;
    std::uint32_t size = 0;
};

/// Lets neighbours read a part of this rank's memory in place, and this rank theirs. Nobody writes through a window.
///
/// An owner cannot wait for a reader, which may be frozen. So it may shut a window at any time and reuse the bytes, and
/// what was read counts only if the window is found open afterwards.
class ZeroCopy {
public:
    /// Nothing if `peer` cannot be shown these bytes, now or ever.
    virtual std::optional<MappedRange> open(int peer, std::uint64_t ticket, std::span<const std::byte> bytes) = 0;

    enum class Ending : std::uint8_t {
        unwatched,  ///< The peer has read it, or never heard of it.
        refused,    ///< It was out of the peer's reach.
        shut,       ///< The peer may still be reading.
    };

    /// Once for each window.
    virtual void close(std::uint64_t ticket, Ending ending) noexcept = 0;

    /// Where the bytes are in this process, until the transport is next called. Null if they are out of its reach.
    virtual const std::byte* look_through(int peer, const MappedRange& window) = 0;

    virtual bool has_stayed_open(int peer, const MappedRange& window) const noexcept = 0;

protected:
    ~ZeroCopy() = default;
};

}  // namespace tutti::detail
