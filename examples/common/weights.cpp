#include "weights.hpp"

namespace example {
namespace {

std::optional<tutti::cuda::Array> array_on_selected_gpu(std::size_t count) {
    return tutti::cuda::Array(tutti::cuda::Span<float>(), count);
}

}  // namespace

// The trainer puts a gradient where its parameter is, and local SGD averages a parameter where it is.
Weights::Weights(tutti::train::Trainer& trainer, std::string_view name, std::span<float> values, bool on_gpu,
                 const tutti::train::ParameterOptions& options)
    : values_(values),
      device_values_(on_gpu ? array_on_selected_gpu(values.size()) : std::nullopt),
      host_gradient_(on_gpu ? values.size() : 0),
      parameter_(trainer.add(name, on_gpu ? device_values_->buffer() : tutti::Buffer(values), options)) {
    send_values();
}

Weights::Weights(tutti::train::Trainer& trainer, std::string_view name, tutti::train::Classifier& shard)
    : values_(shard.parameters()), parameter_(trainer.add(name, shard)) {}

void Weights::fetch_values() {
    if (device_values_) tutti::cuda::copy(parameter_.value(), values_);
}

void Weights::send_values() {
    if (device_values_) tutti::cuda::copy(values_, parameter_.value());
}

void Weights::fetch_gradient() {
    if (device_values_) tutti::cuda::copy(parameter_.gradient(), host_gradient_);
}

void Weights::send_gradient() {
    if (device_values_) tutti::cuda::copy(host_gradient_, parameter_.gradient());
}

}  // namespace example
