#include "device/segments.hpp"

#include <algorithm>

#include "collectives/operations/plain_arguments.hpp"
#include "device/rank_device.hpp"

namespace tutti::detail::gpu {

namespace {

// Shorter blocks are not worth a trip through the hierarchy each.
constexpr std::size_t least_range_bytes = 64 << 10;

/// The launches alternate, so that the segments in flight have different roots.
void add_ranges(std::vector<Segment>& segments, const Part& part, std::span<const Launch> launches) {
    for (std::size_t begin = 0; begin < part.arguments.count * part.arguments.element_size; begin += segment_bytes) {
        for (Launch launch : launches) {
            const std::size_t unit = size_of(launch.type);
            if (begin >= launch.count * unit) continue;
            launch.count = std::min(segment_bytes, launch.count * unit - begin) / unit;
            launch.from += begin;
            if (launch.to != nullptr) launch.to += begin;
            segments.push_back({&part, launch});
        }
    }
}

void add_slices(std::vector<Segment>& segments, const Part& part, std::size_t members) {
    constexpr std::size_t widest = size_of(ElementType::complex128);
    const std::size_t length = segment_bytes / 2 / members / widest * widest;
    for (std::size_t begin = 0; begin < part.arguments.count * part.arguments.element_size; begin += length)
        segments.push_back({.part = &part, .begin = begin, .length = length});
}

}  // namespace

bool goes_in_ranges(const CollectiveArguments& arguments, bool favours_ranges) noexcept {
    return !arguments.in_blocks || (favours_ranges && arguments.collective <= Collective::allgather &&
                                    arguments.count * arguments.element_size >= least_range_bytes);
}

std::vector<Segment> cut_into_segments(const Work& work, const Membership& membership, bool favours_ranges) {
    std::vector<Segment> segments;
    for (const Part& part : work.parts) {
        if (goes_in_ranges(part.arguments, favours_ranges)) {
            std::vector<Launch> launches;
            add_divisible_launches(launches, work, part, membership);
            add_ranges(segments, part, launches);
        } else {
            add_slices(segments, part, membership.members.size());
        }
    }
    return segments;
}

Slice::Slice(const Segment& segment, std::byte* staging, const Membership& membership) {
    const CollectiveArguments& whole = segment.part->arguments;
    const std::size_t unit = segment.part->reduces() ? whole.element_size : 1;
    const bool gathers = whole.collective == Collective::allgather || whole.collective == Collective::gather;
    const bool scatters = whole.collective == Collective::reduce_scatter || whole.collective == Collective::scatter;

    const auto lay_out = [&](const CollectiveArguments::Side& side, bool has_own_block_only, bool is_input) {
        std::vector<Launch>& copies = is_input ? inward : outward;
        std::byte* at = is_input ? staging : staging + segment_bytes / 2;
        const std::byte* end = nullptr;  // of the last copy, in the buffer
        std::vector<std::size_t> offsets{0};
        for (int rank = 0; rank < membership.size(); ++rank) {
            const std::size_t block = side.blocks.count(rank) * whole.element_size;
            const std::size_t bytes = std::min(block - std::min(block, segment.begin), segment.length);
            offsets.push_back(offsets.back() + bytes / unit);
            if (bytes == 0 || side.data == nullptr || (has_own_block_only && rank != membership.rank)) continue;
            std::byte* const buffer = side.data + side.place_of(rank, whole.element_size) + segment.begin;
            if (buffer != end) copies.push_back({Launch::Verb::copy, is_input ? buffer : at, is_input ? at : buffer});
            copies.back().count += bytes;
            end = buffer + bytes;
            at += bytes;
        }
        return offsets;
    };
    const Memory memory{staging, staging + segment_bytes / 2, unit};
    input_offsets_ = lay_out(whole.input, gathers, true);
    output_offsets_ = lay_out(whole.output, scatters, false);

    const Blocks sent{.offsets = input_offsets_.data()};
    if (whole.collective == Collective::alltoall) {
        arguments = ragged_alltoall_arguments(memory, sent, {.offsets = output_offsets_.data()}, membership.size());
        return;
    }
    arguments = block_arguments(whole.collective, memory, sent, membership, whole.root);
    arguments.in_place = false;
    if (segment.part->reduces()) arguments.use(whole.reduction);
}

}  // namespace tutti::detail::gpu
