// A plan is a schedule worked out for one segment of one collective: its steps have offsets and sizes in place of
// chunks, and are in the order of execution. It has no addresses, so it serves every collective of the same dimensions.
#pragma once

#include <cstddef>
#include <cstdint>
#include <span>
#include <vector>

#include "collectives/engine/arguments.hpp"
#include "collectives/engine/step_transfer.hpp"

namespace tutti::detail {

/// A collective, its schedule, and how it is cut into segments. The cut depends only on what all members share.
struct Segmentation {
    Segmentation() = default;
    Segmentation(const CollectiveArguments& planned, const Schedule& followed, const Topology& shared,
                 std::span<const int> world_ranks, std::size_t most_bytes = max_segment_bytes) noexcept;

    const CollectiveArguments* arguments = nullptr;
    const Schedule* schedule = nullptr;
    const Topology* topology = nullptr;
    std::span<const int> members;    ///< World ranks, by rank in the set.
    std::size_t segment_length = 0;  ///< Elements in a stretch or a slice.
    std::size_t segment_count = 1;
    std::size_t eager_bytes = 0;  ///< The most that can go to a peer before it has called.
};

struct PlanStep {
    /// Which of the earlier steps must have ended before this one begins.
    enum class After : std::uint8_t { none, reductions, all };

    /// A scattered message lies in several buffers of a list. A shared step is local, and large enough for helpers.
    enum class Route : std::uint8_t { local, shared, message, scattered_message };

    struct Location {
        Storage storage = Storage::input;
        std::size_t offset = 0;  ///< In bytes.
    };

    Action action = Action::copy;
    After after = After::none;
    Route route = Route::local;
    StepForms forms;
    ReceiveAction receive_action = nullptr;
    Protocol protocol = Protocol::frames;
    bool saves_unsent = false;  ///< A send whose source is about to be overwritten copies the bytes that must wait.
    int peer = -1;              ///< A world rank.
    std::uint32_t step = 0;     ///< For the envelope.
    std::uint64_t digest = 0;   ///< Added to the envelope's.
    std::size_t size = 0;       ///< Bytes of a message or a copy; values of a conversion.
    Location from;
    Location to;

    /// Of a scattered message: in the storage of `to` for a plain receive, and else in that of `from`.
    std::span<const ScatterList::Entry> entries;
};

struct Plan {
    /// Keeps the memory that it has.
    void assign(const Segmentation& segmentation, std::size_t segment);

    std::vector<PlanStep> steps;
    std::vector<ScatterList::Entry> entries;  ///< The steps point into it.
    std::vector<std::size_t> scratch_offsets;
    std::size_t scratch_bytes = 0;
    std::size_t most_transfers = 0;  ///< In one round.
};

}  // namespace tutti::detail
