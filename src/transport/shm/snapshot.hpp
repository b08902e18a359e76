#pragma once

#include <cstddef>
#include <span>
#include <vector>

#include "transport/shm/memory_file.hpp"

namespace tutti::detail {

/// A private copy of parts of a shared mapping. A forked child puts it in that mapping's place, since it would
/// otherwise go on sharing the pages with its parent.
class Snapshot {
public:
    using Parts = std::vector<std::span<const std::byte>>;

    Snapshot() noexcept = default;

    /// `memory` is mapped at `base`, and `parts` of it are wanted, which ascend. Pages that hold only zeros take no
    /// memory. Throws `std::bad_alloc` if the others do not fit.
    Snapshot(const Descriptor& memory, const std::byte* base, const Parts& parts);

    /// Makes `mapping` this copy. What lies beyond the copy keeps its addresses, but cannot be touched.
    void replace(std::span<std::byte> mapping) noexcept;

private:
    std::unique_ptr<std::byte, Unmap> copy_;
};

}  // namespace tutti::detail
