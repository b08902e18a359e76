#pragma once

#include "dataset.hpp"

#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <span>
#include <string>
#include <vector>

namespace example {

/// A fully connected layer.
struct Layer {
    std::string name;
    std::size_t inputs;
    std::size_t outputs;
    std::vector<float> parameters;     ///< A row of `outputs` weights for each input, then a row of biases.
    std::vector<float> gradient;       ///< Of the loss, with respect to `parameters`.
    std::vector<float> activations{};  ///< A row of `outputs` for each sample of the last batch.
    std::vector<float> errors{};       ///< The gradient with respect to those outputs, before their ReLU.
};

/// A rank's part of two means over the samples of all ranks. The parts add up to the means.
struct Score {
    double loss = 0;
    double accuracy = 0;
};

/// A multilayer perceptron with ReLU between its layers, and softmax cross-entropy as its loss.
class Mlp {
public:
    Mlp(std::size_t features, std::span<const std::size_t> hidden, std::size_t classes, std::uint64_t seed);

    /// From the input to the output.
    std::span<Layer> layers() { return layers_; }

    /// `batch` must stay as it is until the backward pass is over.
    Score forward(const Batch& batch);

    /// Sets `layer.gradient` to this rank's part of the global batch's gradient, and touches no other layer's. After
    /// `forward`, call it for each layer from the last to the first.
    void backward(Layer& layer);

    /// Scores this rank's share of a whole data set.
    Score test(const Dataset& dataset, Share share);

    /// Writes each layer's `parameters` as 32-bit floats in this machine's byte order. Throws `FileError`.
    void save(const std::filesystem::path& path) const;

private:
    std::vector<Layer> layers_;
    std::span<const float> inputs_;
};

}  // namespace example
