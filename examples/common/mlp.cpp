#include "mlp.hpp"

#include "blas.hpp"

#include <algorithm>
#include <cmath>
#include <random>

namespace example {
namespace {

/// He's initialisation, which keeps the variance of the activations the same from layer to layer.
Layer make_layer(std::size_t inputs, std::size_t outputs, std::mt19937_64& random) {
    Layer layer{inputs, outputs, std::vector<float>((inputs + 1) * outputs)};
    std::normal_distribution<float> normal(0, std::sqrt(2 / static_cast<float>(inputs)));
    std::generate_n(layer.parameters.begin(), inputs * outputs, [&] { return normal(random); });
    return layer;
}

Matrix weights_of(const Layer& layer) { return {layer.parameters.data(), layer.inputs, layer.outputs}; }

Matrix rows_of(std::span<const float> values, std::size_t columns) {
    return {values.data(), values.size() / columns, columns};
}

}  // namespace

Mlp::Mlp(std::size_t features, std::span<const std::size_t> widths, std::uint64_t seed) {
    std::mt19937_64 random(seed);
    std::size_t inputs = features;
    for (const std::size_t width : widths) {
        layers_.push_back(make_layer(inputs, width, random));
        inputs = width;
    }
}

std::span<const float> Mlp::forward(std::span<const float> inputs) {
    inputs_ = inputs;
    for (Layer& layer : layers_) {
        const Matrix samples = rows_of(inputs, layer.inputs);
        layer.activations.resize(samples.rows * layer.outputs);
        layer.errors.resize(layer.activations.size());
        multiply(samples, weights_of(layer), layer.activations.data());

        const auto biases = std::span(layer.parameters).last(layer.outputs);
        for (std::size_t row = 0; row < samples.rows; ++row) {
            float* const outputs = &layer.activations[row * layer.outputs];
            for (std::size_t i = 0; i < layer.outputs; ++i) outputs[i] = std::max(outputs[i] + biases[i], 0.0F);
        }
        inputs = layer.activations;
    }
    return inputs;
}

void Mlp::backward(std::size_t index, std::span<float> gradient, bool adds) {
    Layer& layer = layers_[index];
    if (index + 1 < layers_.size()) {
        const Layer& above = layers_[index + 1];
        multiply(rows_of(above.errors, above.outputs), transpose(weights_of(above)), layer.errors.data());
    }
    std::ranges::transform(layer.errors, layer.activations, layer.errors.begin(),
                           [](float error, float activation) { return activation > 0 ? error : 0; });

    const Matrix inputs = rows_of(index == 0 ? inputs_ : layers_[index - 1].activations, layer.inputs);
    multiply(transpose(inputs), rows_of(layer.errors, layer.outputs), gradient.data(), adds);

    const auto bias_gradient = gradient.last(layer.outputs);
    if (!adds) std::ranges::fill(bias_gradient, 0);
    for (std::size_t row = 0; row < inputs.rows; ++row) {
        const float* const errors = &layer.errors[row * layer.outputs];
        for (std::size_t i = 0; i < layer.outputs; ++i) bias_gradient[i] += errors[i];
    }
}

}  // namespace example
