#pragma once

#include "dataset.hpp"
#include "job.hpp"
#include "mlp.hpp"
#include "weights.hpp"

#include <tutti/train.hpp>

#include <filesystem>
#include <vector>

namespace example {

/// A trunk under a classifier, its head, with their optimiser. Its tasks are collectives.
class Model {
public:
    /// Adds the parameters and the optimiser's state to `trainer`. `head_options` are for a head that is not sharded.
    Model(tutti::train::Trainer& trainer, const Job& job, const tutti::train::ParameterOptions& head_options = {});

    /// `batch` must stay as it is until the backward pass is over.
    tutti::Task<tutti::train::Score> forward(const Batch& batch);

    /// Reports each gradient to the trainer as soon as it is known. Each row's loss counts `row_weight` times.
    tutti::Task<> backward(double row_weight);

    /// For the trainer to call, once the gradients are combined.
    void update(float learning_rate);

    /// On the whole of `dataset`, which the members of `set` divide among them.
    tutti::Task<double> accuracy(tutti::ProcessSet set, const Dataset& dataset);

    /// Rank 0 writes the parameters of each layer and then of the whole head, as 32-bit floats in its byte order, or
    /// throws `FileError`.
    tutti::Task<> save(tutti::ProcessSet world, std::filesystem::path path);

private:
    void report(Weights& weights);

    tutti::train::Trainer& trainer_;
    Mlp trunk_;
    tutti::train::Classifier head_;
    std::vector<Weights> weights_;  ///< Of each layer of the trunk, then of the head.
};

}  // namespace example
