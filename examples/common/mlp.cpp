#include "mlp.hpp"

#include "blas.hpp"
#include "idx.hpp"

#include <algorithm>
#include <cerrno>
#include <cmath>
#include <fstream>
#include <numeric>
#include <random>
#include <system_error>

namespace example {
namespace {

/// He's initialisation, which keeps the variance of the activations the same from layer to layer.
Layer make_layer(std::size_t index, std::size_t inputs, std::size_t outputs, std::mt19937_64& random) {
    const std::vector<float> zeros((inputs + 1) * outputs);
    Layer layer{"layer " + std::to_string(index), inputs, outputs, zeros, zeros};
    std::normal_distribution<float> normal(0, std::sqrt(2 / static_cast<float>(inputs)));
    std::generate_n(layer.parameters.begin(), inputs * outputs, [&] { return normal(random); });
    return layer;
}

Matrix weights_of(const Layer& layer) { return {layer.parameters.data(), layer.inputs, layer.outputs}; }

Matrix rows_of(std::span<const float> values, std::size_t columns) {
    return {values.data(), values.size() / columns, columns};
}

/// Scores the last layer's activations as logits, and sets its errors.
Score cross_entropy(Layer& last, const Batch& batch) {
    const float weight = 1 / static_cast<float>(batch.global_size);
    Score score;
    for (std::size_t row = 0; row < batch.size(); ++row) {
        const auto logits = std::span(last.activations).subspan(row * last.outputs, last.outputs);
        const auto errors = std::span(last.errors).subspan(row * last.outputs, last.outputs);
        const auto top = std::ranges::max_element(logits);
        const std::uint8_t label = batch.labels[row];

        std::ranges::transform(logits, errors.begin(), [&](float logit) { return std::exp(logit - *top); });
        const float total = std::reduce(errors.begin(), errors.end());
        for (float& error : errors) error *= weight / total;
        errors[label] -= weight;

        score.loss += weight * (std::log(total) + *top - logits[label]);
        if (top - logits.begin() == label) score.accuracy += weight;
    }
    return score;
}

}  // namespace

Mlp::Mlp(std::size_t features, std::span<const std::size_t> hidden, std::size_t classes, std::uint64_t seed) {
    std::mt19937_64 random(seed);
    std::size_t inputs = features;
    for (const std::size_t width : hidden) {
        layers_.push_back(make_layer(layers_.size(), inputs, width, random));
        inputs = width;
    }
    layers_.push_back(make_layer(layers_.size(), inputs, classes, random));
}

Score Mlp::forward(const Batch& batch) {
    inputs_ = batch.inputs;
    std::span<const float> inputs = inputs_;
    for (Layer& layer : layers_) {
        layer.activations.resize(batch.size() * layer.outputs);
        layer.errors.resize(layer.activations.size());
        multiply(rows_of(inputs, layer.inputs), weights_of(layer), layer.activations.data());

        const auto biases = std::span(layer.parameters).last(layer.outputs);
        for (std::size_t row = 0; row < batch.size(); ++row) {
            float* const outputs = &layer.activations[row * layer.outputs];
            for (std::size_t i = 0; i < layer.outputs; ++i) outputs[i] += biases[i];
        }
        if (&layer != &layers_.back()) {
            for (float& activation : layer.activations) activation = activation > 0 ? activation : 0;
        }
        inputs = layer.activations;
    }
    return cross_entropy(layers_.back(), batch);
}

void Mlp::backward(Layer& layer) {
    const std::size_t index = &layer - layers_.data();
    if (index + 1 < layers_.size()) {
        const Layer& above = layers_[index + 1];
        multiply(rows_of(above.errors, above.outputs), transpose(weights_of(above)), layer.errors.data());
        std::ranges::transform(layer.errors, layer.activations, layer.errors.begin(),
                               [](float error, float activation) { return activation > 0 ? error : 0; });
    }

    const Matrix inputs = rows_of(index == 0 ? inputs_ : layers_[index - 1].activations, layer.inputs);
    multiply(transpose(inputs), rows_of(layer.errors, layer.outputs), layer.gradient.data());

    const auto bias_gradient = std::span(layer.gradient).last(layer.outputs);
    std::ranges::fill(bias_gradient, 0);
    for (std::size_t row = 0; row < inputs.rows; ++row) {
        const float* const errors = &layer.errors[row * layer.outputs];
        for (std::size_t i = 0; i < layer.outputs; ++i) bias_gradient[i] += errors[i];
    }
}

Score Mlp::test(const Dataset& dataset, Share share) {
    constexpr std::size_t batch_size = 1024;
    Score total;
    Batch batch;
    std::vector<std::size_t> samples;
    for (std::size_t first = 0; first < dataset.size(); first += batch_size) {
        samples.resize(std::min(batch_size, dataset.size() - first));
        std::iota(samples.begin(), samples.end(), first);
        batch.fill(dataset, samples, share);

        const Score score = forward(batch);
        const double weight = static_cast<double>(samples.size()) / static_cast<double>(dataset.size());
        total.loss += weight * score.loss;
        total.accuracy += weight * score.accuracy;
    }
    return total;
}

void Mlp::save(const std::filesystem::path& path) const {
    std::ofstream file(path, std::ios::binary);
    for (const Layer& layer : layers_) {
        const auto bytes = std::as_bytes(std::span(layer.parameters));
        file.write(reinterpret_cast<const char*>(bytes.data()), std::ssize(bytes));
    }
    file.close();
    if (!file) throw FileError(path, "cannot be written: " + std::generic_category().message(errno));
}

}  // namespace example
