#pragma once

#include <cstddef>
#include <cstdint>
#include <span>
#include <vector>

namespace example {

/// A fully connected layer, and its ReLU.
struct Layer {
    std::size_t inputs;
    std::size_t outputs;
    std::vector<float> parameters;     ///< A row of `outputs` weights for each input, then a row of biases.
    std::vector<float> activations{};  ///< A row of `outputs` for each sample of the last batch.
    std::vector<float> errors{};       ///< The loss's gradient with respect to those.
};

/// A multilayer perceptron without its classifier.
class Mlp {
public:
    /// `widths` is not empty.
    Mlp(std::size_t features, std::span<const std::size_t> widths, std::uint64_t seed);

    /// From the input to the output.
    std::span<Layer> layers() { return layers_; }

    /// Gives a row of outputs for each row of `inputs`, which must stay as they are until the backward pass is over.
    std::span<const float> forward(std::span<const float> inputs);

    /// Where the loss's gradient with respect to those outputs goes, before `backward`.
    std::span<float> output_gradient() { return layers_.back().errors; }

    /// Writes the gradient of a layer's parameters, or `adds` it. Call it for each layer from the last to the first.
    void backward(std::size_t index, std::span<float> gradient, bool adds);

private:
    std::vector<Layer> layers_;
    std::span<const float> inputs_;
};

}  // namespace example
