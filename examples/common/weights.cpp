#include "weights.hpp"

#include "sgd.hpp"

namespace example {
namespace {

// These serve the buffers of any device. tutti/opencl.hpp has the same.
using tutti::cuda::Array;
using tutti::cuda::copy;

std::optional<Array> copy_on_device(const Job& job, std::span<const float> values) {
    if (job.device == Device::cpu) return std::nullopt;
    Array array(job.opencl ? job.opencl->place() : tutti::Buffer(tutti::cuda::Span<float>()), values.size());
    copy(values, array.buffer());
    return array;
}

}  // namespace

// The trainer puts a gradient where its parameter is, and local SGD averages a parameter where it is.
Weights::Weights(tutti::train::Trainer& trainer, std::string_view name, std::span<float> values, const Job& job,
                 const tutti::train::ParameterOptions& options)
    : values_(values),
      velocity_(values.size()),
      host_gradient_(job.device != Device::cpu ? values.size() : 0),
      device_values_(copy_on_device(job, values)),
      device_velocity_(copy_on_device(job, velocity_)),
      opencl_(job.opencl.get()),
      parameter_(trainer.add(name, device_values_ ? device_values_->buffer() : tutti::Buffer(values), options)) {
    trainer.add_state(parameter_, "velocity", device_velocity_ ? device_velocity_->buffer() : tutti::Buffer(velocity_));
}

Weights::Weights(tutti::train::Trainer& trainer, std::string_view name, tutti::train::Classifier& shard)
    : values_(shard.parameters()), velocity_(values_.size()), parameter_(trainer.add(name, shard)) {
    trainer.add_state(parameter_, "velocity", velocity_);
}

void Weights::fetch_values() {
    if (device_values_) copy(parameter_.value(), values_);
}

void Weights::send_gradient() {
    if (device_values_) copy(host_gradient_, parameter_.gradient());
}

void Weights::update(float learning_rate) {
    if (!device_values_) return descend(values_, velocity_, gradient(), learning_rate);
    if (opencl_ != nullptr)
        return opencl_->descend(parameter_.value(), device_velocity_->buffer(), parameter_.gradient(), learning_rate);

    // This program has no kernels for CUDA.
    copy(parameter_.gradient(), host_gradient_);
    copy(device_velocity_->buffer(), velocity_);
    descend(values_, velocity_, host_gradient_, learning_rate);
    copy(velocity_, device_velocity_->buffer());
    copy(values_, parameter_.value());
}

}  // namespace example
