#pragma once

#include "flags.hpp"

#include <algorithm>
#include <cstddef>
#include <cstdint>

namespace example {

/// The steps of a training run, which are numbered from 1.
struct Plan {
    /// Rises to its peak over the first twentieth of the run, then falls toward zero.
    float learning_rate(std::int64_t step) const {
        const float position = static_cast<float>(step) / static_cast<float>(steps + 1);
        return peak_learning_rate * std::min(position / 0.05F, (1 - position) / 0.95F);
    }

    /// How many samples the steps up to `step` take.
    std::size_t samples_until(std::int64_t step) const {
        return static_cast<std::size_t>(step / steps_per_epoch) * samples +
               static_cast<std::size_t>(step % steps_per_epoch) * batch;
    }

    std::size_t samples;
    std::size_t batch;  ///< Samples in a step, on all ranks together. The last step of an epoch takes what is left.
    std::int64_t steps_per_epoch;
    std::int64_t steps_per_checkpoint;
    std::int64_t steps;
    float peak_learning_rate;
};

/// A batch that is larger than the training set, which has `samples`, is cut down to it.
inline Plan make_plan(const Flags& flags, std::size_t samples) {
    const std::size_t batch = std::min(flags.batch, samples);
    const auto steps_per_epoch = static_cast<std::int64_t>((samples + batch - 1) / batch);
    // A smaller batch has a noisier gradient, and needs shorter steps.
    const float default_rate = 0.1F * std::min(static_cast<float>(batch) / 256, 1.0F);
    return {.samples = samples,
            .batch = batch,
            .steps_per_epoch = steps_per_epoch,
            .steps_per_checkpoint = flags.checkpoint_every.value_or(steps_per_epoch),
            .steps = flags.steps.value_or(flags.epochs * steps_per_epoch),
            .peak_learning_rate = flags.learning_rate.value_or(default_rate)};
}

}  // namespace example
