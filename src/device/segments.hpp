// How a collective is cut for its way through staging memory. The cut depends only on what all members share.
#pragma once

#include <cstddef>
#include <optional>
#include <vector>

#include "device/work.hpp"

namespace tutti::detail::gpu {

struct Segment {
    const Part* part;

    /// A range of one buffer, as an allreduce, a reduce or a broadcast. Without one it is a slice of every block.
    std::optional<Launch> range{};

    // Of a slice, in bytes.
    std::size_t begin = 0;
    std::size_t length = 0;
};

/// With `favours_ranges`, an allgather of long blocks becomes broadcasts, and such a reduce_scatter reduces.
bool goes_in_ranges(const CollectiveArguments& arguments, bool favours_ranges) noexcept;

std::vector<Segment> cut_into_segments(const Work& work, const Membership& membership, bool favours_ranges);

/// A slice as a collective of its own. It reads the first half of a segment's staging memory, and writes the second.
class Slice {
public:
    Slice(const Segment& segment, std::byte* staging, const Membership& membership);
    Slice(const Slice&) = delete;

    std::vector<Launch> inward;  ///< Copies to the staging memory.
    std::vector<Launch> outward;
    CollectiveArguments arguments;

private:
    std::vector<std::size_t> input_offsets_;
    std::vector<std::size_t> output_offsets_;
};

}  // namespace tutti::detail::gpu
