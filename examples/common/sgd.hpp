#pragma once

#include <cstddef>
#include <span>

namespace example {

inline constexpr float momentum = 0.9F;
inline constexpr float weight_decay = 5e-4F;

/// A step of stochastic gradient descent with momentum and weight decay. `velocity` starts at zero.
inline void descend(std::span<float> values, std::span<float> velocity, std::span<const float> gradient,
                    float learning_rate) {
    for (std::size_t i = 0; i < values.size(); ++i) {
        velocity[i] = momentum * velocity[i] + gradient[i] + weight_decay * values[i];
        values[i] -= learning_rate * velocity[i];
    }
}

}  // namespace example
