#pragma once

#include "mlp.hpp"

#include <span>
#include <vector>

namespace example {

/// Stochastic gradient descent with momentum and weight decay.
class Sgd {
public:
    explicit Sgd(Mlp& model) : layers_(model.layers()) {
        for (const Layer& layer : layers_) velocities_.emplace_back(layer.parameters.size());
    }

    /// Moves each layer's parameters against its gradient.
    void step(float learning_rate) {
        for (std::size_t index = 0; index < layers_.size(); ++index) {
            Layer& layer = layers_[index];
            std::vector<float>& velocity = velocities_[index];
            for (std::size_t i = 0; i < velocity.size(); ++i) {
                velocity[i] = momentum * velocity[i] + layer.gradient[i] + weight_decay * layer.parameters[i];
                layer.parameters[i] -= learning_rate * velocity[i];
            }
        }
    }

private:
    static constexpr float momentum = 0.9F;
    static constexpr float weight_decay = 5e-4F;

    std::span<Layer> layers_;
    std::vector<std::vector<float>> velocities_;
};

}  // namespace example
