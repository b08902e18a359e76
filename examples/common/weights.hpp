#pragma once

#include <tutti/cuda.hpp>
#include <tutti/train/classifier.hpp>
#include <tutti/train/trainer.hpp>

#include <optional>
#include <span>
#include <string_view>
#include <vector>

namespace example {

/// A parameter that the CPU computes with. On a GPU rank the trainer has a copy of it and its gradient on the device,
/// and `fetch` and `send` copy from and to there. Otherwise they do nothing.
class Weights {
public:
    Weights(tutti::train::Trainer& trainer, std::string_view name, std::span<float> values, bool on_gpu,
            const tutti::train::ParameterOptions& options = {});

    /// A shard stays on the host: its gradient does not travel.
    Weights(tutti::train::Trainer& trainer, std::string_view name, tutti::train::Classifier& shard);

    tutti::train::Parameter parameter() const { return parameter_; }
    std::span<float> values() { return values_; }
    std::span<float> gradient() { return device_values_ ? host_gradient_ : parameter_.gradient<float>(); }

    void fetch_values();
    void send_values();
    void fetch_gradient();
    void send_gradient();

private:
    std::span<float> values_;
    std::optional<tutti::cuda::Array> device_values_;
    std::vector<float> host_gradient_;
    tutti::train::Parameter parameter_;
};

}  // namespace example
