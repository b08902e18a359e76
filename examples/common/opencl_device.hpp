#pragma once

#include <tutti/buffer.hpp>

#include <memory>

namespace example {

/// An OpenCL device with one command queue, and the optimiser's kernel.
class OpenclDevice {
public:
    /// A host's ranks take its OpenCL GPUs in turn, or else its other devices. Throws if it has none.
    static std::unique_ptr<OpenclDevice> open(int local_rank);

    virtual ~OpenclDevice() = default;

    /// An empty buffer of floats that stands for the device and its queue.
    virtual tutti::Buffer place() const = 0;

    /// Queues what `descend` of sgd.hpp does on the host.
    virtual void descend(tutti::Buffer values, tutti::Buffer velocity, tutti::Buffer gradient, float learning_rate) = 0;
};

}  // namespace example
