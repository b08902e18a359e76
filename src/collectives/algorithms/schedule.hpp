// An algorithm's work for one rank and one segment, as data.
//
// An operation's data is cut into segments, and each segment into chunks. A schedule speaks of chunks by index and of
// memory by `Place`; only the executor knows addresses and sizes.
#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <span>
#include <vector>

#include "collectives/kernels/reduction.hpp"

namespace tutti::detail {

/// No segment is larger, unless it keeps at most one chunk in scratch memory.
inline constexpr std::size_t max_segment_bytes = 2 << 20;

/// A run of adjacent chunks.
struct Chunks {
    int first = 0;
    int count = 0;

    constexpr int end() const noexcept { return first + count; }

    /// The shortest run that covers both.
    constexpr Chunks with(Chunks other) const noexcept {
        if (count == 0) return other;
        const int lowest = std::min(first, other.first);
        return {lowest, std::max(end(), other.end()) - lowest};
    }

    constexpr Chunks shared_with(Chunks other) const noexcept {
        const int lowest = std::max(first, other.first);
        return {lowest, std::max(std::min(end(), other.end()) - lowest, 0)};
    }

    friend constexpr bool operator==(Chunks, Chunks) = default;
};

enum class Storage : std::uint8_t { input, output, scratch };

/// A buffer that a step reads or writes. It has room for any chunk of a segment.
struct Place {
    Storage storage = Storage::input;
    Form form = Form::element;
    std::uint16_t buffer = 0;  ///< Which of the schedule's scratch buffers, for scratch.

    friend constexpr bool operator==(Place, Place) = default;
};

inline constexpr Place input{Storage::input};
inline constexpr Place output{Storage::output};

enum class Action : std::uint8_t {
    send,            ///< `from` goes to `peer`.
    receive,         ///< `to` = what `peer` sends, unchanged.
    copy,            ///< `to` = `from`, unchanged. Where they are the same memory, it touches nothing.
    receive_reduce,  ///< `to` = `from` op what `peer` sends; the other way round if `other_first`.
    convert,         ///< `to` = the reduction of `from` alone.
};

/// Reductions are the steps that do arithmetic. A reduction that writes elements makes the final result.
constexpr bool is_reduction(Action action) noexcept { return action >= Action::receive_reduce; }

struct Step {
    Action action = Action::copy;
    bool other_first = false;
    int peer = -1;  ///< A rank in the set.
    Chunks chunks{};
    Place from{};
    Form sent = Form::element;  ///< For `receive_reduce`: the form of what the peer sends.
    Place to{};

    /// How many chunks this rank has sent to `peer`, or received from it, in earlier steps. It pairs a send with its
    /// receive, so rounds need not line up between ranks.
    std::uint32_t ordinal = 0;
};

/// Scratch memory. It covers only the chunks that steps use.
struct ScratchBuffer {
    Form form = Form::element;
    Chunks chunks{};
};

/// A round begins when the one before it has ended on this rank. Within a round, reductions happen one after another in
/// the order listed, so timing never changes a result. All other steps happen side by side, with each other and with
/// the reductions, and so may not write what another step of the round reads or writes. A send may wait until its
/// receive has begun.
struct Schedule {
    int chunk_count = 1;  ///< The same on all ranks.
    std::vector<ScratchBuffer> scratch_buffers;
    std::vector<Step> steps;
    std::vector<std::size_t> round_ends;  ///< Indices into `steps`. No round is empty.

    /// The last scratch buffer, if the first round only copies the input there, and only sends of the second round read
    /// it. If those sends begin before the rest of their round, only what they cannot send at once needs copying.
    std::optional<Place> deferrable_copy;

    /// Each step has one chunk, and a reduction keeps at most one in scratch memory. The same on all ranks.
    bool is_direct = false;

    std::size_t round_count() const noexcept { return round_ends.size(); }

    std::span<const Step> round(std::size_t index) const noexcept {
        const std::size_t begin = index == 0 ? 0 : round_ends[index - 1];
        return {steps.data() + begin, round_ends[index] - begin};
    }
};

/// Makes a schedule right for an input that is the output. Steps that could find their input overwritten read a copy of
/// it instead, which a new first round makes. A schedule without such steps stays as it is.
void protect_input(Schedule& schedule);

}  // namespace tutti::detail
