#pragma once

#include <tutti/options.hpp>

#include <cstddef>
#include <cstdint>
#include <optional>

namespace tutti::train {

enum class Mode : std::uint8_t {
    allreduce,           ///< Gradients are reduced in every step.
    local_sgd,           ///< Each member follows its own gradients, and the parameters are averaged now and then.
    sharded_classifier,  ///< As `allreduce`, but the classes of the `Classifier` are split over the members.
};

enum class Compression : std::uint8_t { none, float16, bfloat16 };

/// What an average divides by once some members have called `join`.
enum class Divisor : std::uint8_t {
    members,  ///< All members, so each remaining sample counts as much as before.
    active,   ///< Those that still have data, so the gradient keeps its size.
};

/// How a run is distributed. It must be the same on all members. `Trainer` refuses choices that conflict.
struct Strategy {
    Mode mode = Mode::allreduce;

    /// How the members' gradients are combined: `average`, `sum`, or `adasum` for each parameter apart.
    Op op = Op::average;

    /// Gradients travel together until they fill this much. Zero sends each alone.
    std::size_t bucket_bytes = std::size_t{4} << 20;

    /// As in `SetOptions`. Buckets take the lanes in turn.
    int lanes = 0;
    std::optional<bool> hierarchical{};

    /// Dense gradients are rounded to this type for their way, and each host's sum is rounded once more.
    Compression compression = Compression::none;

    /// Backward passes for each update. Their gradients are added, not averaged.
    int accumulation = 1;

    /// Gradients are divided by this before they are summed, and by the rest of the divisor afterwards.
    double predivide = 1;

    /// Scales the combined gradient down, if need be, so that its Euclidean norm over all parameters is at most this.
    std::optional<double> clip_norm{};

    Divisor divisor = Divisor::members;

    // For local SGD alone.

    /// Steps from one averaging to the next. Default: 4.
    std::optional<int> period{};

    /// So many first steps are each followed by an averaging.
    std::int64_t warm_up = 0;

    /// Makes the period `ceil(sqrt(period * (loss / first loss) * (first rate / rate)))`, from 1 to 16, at each
    /// averaging. Every `step` must then be told its loss and learning rate.
    bool adaptive = false;
};

}  // namespace tutti::train
