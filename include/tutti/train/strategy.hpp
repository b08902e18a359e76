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

/// `int8` and `int4` are those of `allreduce_quantized`, with error feedback.
enum class Compression : std::uint8_t { none, float16, bfloat16, int8, int4 };

/// What the members divide among themselves, instead of each holding all of it.
enum class Sharding : std::uint8_t {
    none,
    optimizer,  ///< ZeRO stage 1: the update, the optimiser's state and the master weights.
    gradients,  ///< ZeRO stage 2: also the sums of an accumulation, so that gradients travel in every pass.
};

/// With d the members' mean of (shared weights - own weights), m becomes `momentum` m + d, and the shared weights fall
/// by `rate` (d + `momentum` m).
struct OuterOptimizer {
    double rate = 0.7;
    double momentum = 0.9;
};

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

    /// How dense gradients are rounded for their way, or with an `outer` optimiser the changes of the weights.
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

    /// Makes the period `ceil(sqrt(period * (loss / first loss) * (first rate / rate)))`, at each averaging, up to
    /// 16 or `period` if that is longer. Every `step` must then be told its loss and learning rate.
    bool adaptive = false;

    /// Takes the place of the averaging after the warm-up, as in DiLoCo. It makes periods of tens or hundreds of steps
    /// work.
    std::optional<OuterOptimizer> outer{};

    /// The weights are cut into so many equal parts, which take their outer steps in turn, evenly over the period.
    int fragments = 1;

    /// Training goes on for so many steps while a fragment travels. At most `period / fragments`.
    int delay = 0;

    // For large models. The update must work on each parameter's `share()`.

    Sharding sharding = Sharding::none;

    /// Each `float16` or `bfloat16` parameter gets master weights in `float`. Its gradients are added, combined and
    /// given to the update in `float`.
    bool mixed_precision = false;

    /// The first value of `Trainer::loss_scale()`. Default: 65,536 if mixed precision has a `float16` parameter, and
    /// otherwise the loss is not scaled.
    std::optional<double> loss_scale{};

    /// The loss scale halves at a skipped step, down to 1, and doubles after so many steps without one.
    int loss_scale_period = 2000;
};

}  // namespace tutti::train
