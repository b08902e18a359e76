#pragma once

#include "job.hpp"

#include <tutti/cuda.hpp>
#include <tutti/train/classifier.hpp>
#include <tutti/train/trainer.hpp>

#include <optional>
#include <span>
#include <string_view>
#include <vector>

namespace example {

/// A parameter that the CPU computes gradients for, with its optimiser's state. On a rank with a device the trainer has
/// all of these there, and `fetch` and `send` copy from and to there. Otherwise they do nothing.
class Weights {
public:
    Weights(tutti::train::Trainer& trainer, std::string_view name, std::span<float> values, const Job& job,
            const tutti::train::ParameterOptions& options = {});

    /// A shard stays on the host: its gradient does not travel.
    Weights(tutti::train::Trainer& trainer, std::string_view name, tutti::train::Classifier& shard);

    tutti::train::Parameter parameter() const { return parameter_; }
    std::span<float> gradient() { return device_values_ ? host_gradient_ : parameter_.gradient<float>(); }

    void fetch_values();
    void send_gradient();

    /// A step of the optimiser, with the combined gradient.
    void update(float learning_rate);

private:
    std::span<float> values_;
    std::vector<float> velocity_;
    std::vector<float> host_gradient_;
    std::optional<tutti::cuda::Array> device_values_;
    std::optional<tutti::cuda::Array> device_velocity_;
    OpenclDevice* opencl_ = nullptr;
    tutti::train::Parameter parameter_;
};

}  // namespace example
