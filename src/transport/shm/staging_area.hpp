#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <span>
#include <vector>

#include "base/helpers.hpp"

namespace tutti::detail {

/// A rank's part of the host's memory for large messages from ordinary buffers.
///
/// Frames are too small to share among cores. So a sender that has helpers copies the whole message here with all of
/// them, and exposes the copy as if it were a mapped buffer. The receiver can then read it with all of its own.
class StagingArea {
public:
    /// Without `helpers`, or with no `memory`, it stages nothing.
    StagingArea(std::span<std::byte> memory, Helpers* helpers) noexcept : memory_(memory), helpers_(helpers) {}

    /// Whether `stage` may succeed.
    bool takes(std::size_t size) const noexcept { return helpers_ != nullptr && helpers_->would_share(size); }

    /// Returns the offset of a copy of `bytes`, or nothing if there is no room. They must not change until `release`,
    /// so sends of the same bytes to several peers share one copy.
    std::optional<std::size_t> stage(std::uint64_t request_id, std::span<const std::byte> bytes);

    void release(std::uint64_t request_id) noexcept;

private:
    struct Copy {
        std::uint64_t request_id;
        std::span<const std::byte> source;
        std::size_t offset;
    };

    void fill(std::size_t offset, std::span<const std::byte> bytes) noexcept;

    std::span<std::byte> memory_;
    Helpers* helpers_;
    std::vector<Copy> copies_;  // by offset
    bool has_pages_ = false;
};

}  // namespace tutti::detail
