// The unsharded layer in float64, straight from its definition.
#pragma once

#include <tutti/train/classifier.hpp>

#include <algorithm>
#include <cmath>
#include <cstdint>
#include <numbers>
#include <numeric>
#include <vector>

namespace tutti::test {

using Numbers = std::vector<double>;

struct Reference {
    struct Gradients {
        Numbers features;
        Numbers parameters;
    };

    bool angular() const { return options.loss == train::Loss::arcface; }
    bool has_bias() const { return !angular() && options.bias; }
    std::size_t row_length() const { return options.features + (has_bias() ? 1 : 0); }
    const double* features_of(std::size_t row) const { return &features[row * options.features]; }
    const double* weights_of(std::size_t column) const { return &parameters[column * row_length()]; }
    bool is_label(std::size_t row, std::size_t column) const { return labels[row] == std::int64_t(column); }

    double dot(const double* left, const double* right) const {
        return std::inner_product(left, left + options.features, right, 0.0);
    }

    /// The logit, or for ArcFace the cosine.
    double plain(std::size_t row, std::size_t column) const {
        const double* const input = features_of(row);
        const double* const weights = weights_of(column);
        if (!angular()) return dot(input, weights) + (has_bias() ? weights[options.features] : 0);
        return std::clamp(dot(input, weights) / std::sqrt(dot(input, input) * dot(weights, weights)), -1.0, 1.0);
    }

    double logit(std::size_t row, std::size_t column) const {
        const double value = plain(row, column);
        if (!angular()) return value;
        if (!is_label(row, column)) return options.scale * value;
        const double angle = std::acos(value) + options.margin;
        if (angle < std::numbers::pi) return options.scale * std::cos(angle);
        return options.scale * (value - options.margin * std::sin(options.margin));
    }

    /// Of `logit` by `plain`.
    double slope(std::size_t row, std::size_t column) const {
        if (!angular()) return 1;
        const double angle = std::acos(plain(row, column));
        if (!is_label(row, column) || angle + options.margin >= std::numbers::pi) return options.scale;
        return options.scale * std::sin(angle + options.margin) / std::sin(angle);
    }

    Numbers log_probabilities(std::size_t row) const {
        Numbers logits;
        for (std::size_t column = 0; column < options.classes; ++column) logits.push_back(logit(row, column));
        const double peak = std::ranges::max(logits);
        double sum = 0;
        for (const double value : logits) sum += std::exp(value - peak);
        for (double& value : logits) value -= peak + std::log(sum);
        return logits;
    }

    double loss(std::size_t row) const { return -log_probabilities(row)[labels[row]]; }

    std::int64_t prediction(std::size_t row) const {
        Numbers values;
        for (std::size_t column = 0; column < options.classes; ++column) values.push_back(plain(row, column));
        return std::ranges::max_element(values) - values.begin();
    }

    double objective() const {
        double sum = 0;
        for (std::size_t row = 0; row < labels.size(); ++row) sum += row_weights[row] * loss(row);
        return sum;
    }

    Gradients gradients() const {
        Gradients result{Numbers(features.size()), Numbers(parameters.size())};
        for (std::size_t row = 0; row < labels.size(); ++row) {
            const Numbers logarithms = log_probabilities(row);
            for (std::size_t column = 0; column < options.classes; ++column) {
                const double excess = std::exp(logarithms[column]) - (is_label(row, column) ? 1 : 0);
                add_gradients(row, column, row_weights[row] * excess * slope(row, column), result);
            }
        }
        return result;
    }

    /// Adds `factor` times the derivatives of `plain`.
    void add_gradients(std::size_t row, std::size_t column, double factor, Gradients& sums) const {
        const double* const input = features_of(row);
        const double* const weights = weights_of(column);
        const double input_square = angular() ? dot(input, input) : 1;
        const double weights_square = angular() ? dot(weights, weights) : 1;
        const double lengths = std::sqrt(input_square * weights_square);
        const double cosine = angular() ? plain(row, column) : 0;
        double* const by_input = &sums.features[row * options.features];
        double* const by_weights = &sums.parameters[column * row_length()];
        for (std::size_t index = 0; index < options.features; ++index) {
            by_input[index] += factor * (weights[index] / lengths - cosine * input[index] / input_square);
            by_weights[index] += factor * (input[index] / lengths - cosine * weights[index] / weights_square);
        }
        if (has_bias()) by_weights[options.features] += factor;
    }

    train::ClassifierOptions options;
    Numbers features{};
    Numbers parameters{};
    std::vector<std::int64_t> labels{};
    Numbers row_weights{};
};

}  // namespace tutti::test
