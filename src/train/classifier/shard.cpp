#include "train/classifier/shard.hpp"

#include "train/classifier/arcface.hpp"
#include "train/classifier/product.hpp"

#include <algorithm>
#include <array>
#include <bit>
#include <cmath>
#include <cstring>
#include <functional>
#include <numeric>

namespace tutti::train::classification {
namespace {

constexpr std::size_t tile_classes = 256;
constexpr std::size_t tile_rows = 240;

Share part_from(std::size_t offset, std::size_t most, std::size_t total) {
    return {offset, std::min(most, total - offset)};
}

/// What is too small to count becomes zero, because subnormal numbers would slow the products down.
float exponential(float power) { return power < -60 ? 0 : std::exp(power); }

/// SplitMix64's output function.
std::uint64_t scramble(std::uint64_t bits) {
    bits += 0x9e3779b97f4a7c15;
    bits = (bits ^ (bits >> 30)) * 0xbf58476d1ce4e5b9;
    bits = (bits ^ (bits >> 27)) * 0x94d049bb133111eb;
    return bits ^ (bits >> 31);
}

void draw_weights(std::span<float> weights, std::uint64_t seed, std::size_t class_number) {
    const std::uint64_t key = scramble(scramble(seed) + class_number);
    const float bound = 1 / std::sqrt(static_cast<float>(weights.size()));
    for (std::size_t index = 0; index < weights.size(); ++index) {
        weights[index] = (static_cast<float>(scramble(key + index) >> 40) * 0x1p-23F - 1) * bound;
    }
}

/// A label before `first_class` wraps around, and so lies beyond the tile too.
std::size_t column_of(std::int64_t label, std::size_t first_class) {
    return static_cast<std::size_t>(label) - first_class;
}

}  // namespace

void RowSummary::merge(const RowSummary& later) {
    const float higher = std::max(peak, later.peak);
    sum = sum * std::exp(double{peak} - higher) + later.sum * std::exp(double{later.peak} - higher);
    peak = higher;
    label_logit += later.label_logit;
    if (later.best > best) {
        best = later.best;
        best_class = later.best_class;
    }
}

Shard::Shard(const ClassifierOptions& options, Share classes)
    : options_(options),
      classes_(classes),
      row_length_(options.features + (options.loss == Loss::softmax && options.bias ? 1 : 0)),
      add_product_(options.product != nullptr ? options.product : add_product),
      parameters_(classes.count * row_length_) {
    for (std::size_t row = 0; row < classes.count; ++row) {
        draw_weights(parameters().subspan(row * row_length_, options.features), options.seed, classes.offset + row);
    }
}

std::uint64_t Shard::fingerprint() const noexcept {
    const auto mix = [](std::uint64_t hash, std::uint64_t word) {
        return std::rotl((hash ^ word) * 0x9e3779b97f4a7c15, 29);
    };
    using Block = std::array<std::uint64_t, 8>;  // independent chains, which the processor overlaps
    constexpr std::size_t block_floats = sizeof(Block) / sizeof(float);
    Block hashes{};
    std::size_t done = 0;
    for (; done + block_floats <= parameters_.size(); done += block_floats) {
        Block words;
        std::memcpy(words.data(), &parameters_[done], sizeof words);
        for (std::size_t lane = 0; lane < words.size(); ++lane) hashes[lane] = mix(hashes[lane], words[lane]);
    }
    std::uint64_t hash = std::accumulate(hashes.begin(), hashes.end(), std::uint64_t{0}, mix);
    for (; done < parameters_.size(); ++done) hash = mix(hash, std::bit_cast<std::uint32_t>(parameters_[done]));
    return hash;
}

std::vector<RowSummary> Shard::summarize(const GatheredBatch& batch) {
    std::vector<RowSummary> summaries(batch.labels.size());
    for (std::size_t offset = 0; offset < classes_.count; offset += tile_classes) {
        const MatrixView weights = weights_of(part_from(offset, tile_classes, classes_.count));
        const std::size_t first_class = classes_.offset + offset;
        for (std::size_t first_row = 0; first_row < summaries.size(); first_row += tile_rows) {
            const Share rows = part_from(first_row, tile_rows, summaries.size());
            const auto products = multiply({&batch.inputs[first_row * row_length_], rows.count, row_length_}, weights);
            for (std::size_t row = 0; row < rows.count; ++row) {
                const std::size_t label = column_of(batch.labels[first_row + row], first_class);
                const auto of_row = products.subspan(row * weights.rows, weights.rows);
                summaries[first_row + row].merge(summarize_row(of_row, first_class, label));
            }
        }
    }
    return summaries;
}

std::vector<float> Shard::differentiate(const GatheredBatch& batch, std::span<const RowScale> scales,
                                        std::span<float> parameter_gradient, bool adds) {
    std::vector<float> input_gradient(batch.inputs.size());
    std::vector<float> tile_gradient;
    for (std::size_t offset = 0; offset < classes_.count; offset += tile_classes) {
        const MatrixView weights = weights_of(part_from(offset, tile_classes, classes_.count));
        tile_gradient.assign(weights.rows * row_length_, 0);
        for (std::size_t first_row = 0; first_row < scales.size(); first_row += tile_rows) {
            const Share rows = part_from(first_row, tile_rows, scales.size());
            const MatrixView inputs{&batch.inputs[first_row * row_length_], rows.count, row_length_};
            const auto products = multiply(inputs, weights);
            for (std::size_t row = 0; row < rows.count; ++row) {
                const std::size_t label = column_of(batch.labels[first_row + row], classes_.offset + offset);
                differentiate_row(products.subspan(row * weights.rows, weights.rows), label, scales[first_row + row]);
            }
            const MatrixView product_gradient{products.data(), rows.count, weights.rows};
            add_product_(product_gradient, weights, &input_gradient[first_row * row_length_]);
            add_product_(transposed(product_gradient), inputs, tile_gradient.data());
        }
        if (options_.loss == Loss::arcface) {
            for (std::size_t row = 0; row < weights.rows; ++row) {
                normalize_backward({&unit_weights_[row * row_length_], row_length_}, unit_factors_[row],
                                   {&tile_gradient[row * row_length_], row_length_});
            }
        }
        const auto target = parameter_gradient.subspan(offset * row_length_, tile_gradient.size());
        if (adds) {
            std::ranges::transform(target, tile_gradient, target.begin(), std::plus{});
        } else {
            std::ranges::copy(tile_gradient, target.begin());
        }
    }
    return input_gradient;
}

MatrixView Shard::weights_of(Share tile) {
    const float* const stored = &parameters_[tile.offset * row_length_];
    if (options_.loss == Loss::softmax) return {stored, tile.count, row_length_};
    unit_weights_.assign(stored, stored + tile.count * row_length_);
    unit_factors_.resize(tile.count);
    for (std::size_t row = 0; row < tile.count; ++row) {
        unit_factors_[row] = normalize({&unit_weights_[row * row_length_], row_length_});
    }
    return {unit_weights_.data(), tile.count, row_length_};
}

std::span<float> Shard::multiply(MatrixView inputs, MatrixView weights) {
    products_.assign(inputs.rows * weights.rows, 0);
    add_product_(inputs, transposed(weights), products_.data());
    return products_;
}

/// Replaces one row's products by logits. Returns the slope of the label's logit over that of the others.
double Shard::make_logits(std::span<float> products, std::size_t label) const {
    if (options_.loss == Loss::softmax) return 1;
    double slope = 1;
    if (label < products.size()) {
        const Widened widened = widen(products[label], options_.margin);
        products[label] = static_cast<float>(widened.cosine);
        slope = widened.slope;
    }
    const auto scale = static_cast<float>(options_.scale);
    for (float& product : products) product *= scale;
    return slope;
}

RowSummary Shard::summarize_row(std::span<float> products, std::size_t first_class, std::size_t label) const {
    RowSummary summary;
    const auto best = std::ranges::max_element(products);
    summary.best = *best;
    summary.best_class = static_cast<std::int64_t>(first_class) + (best - products.begin());

    make_logits(products, label);
    if (label < products.size()) summary.label_logit = products[label];
    const float peak = options_.loss == Loss::softmax ? summary.best : std::ranges::max(products);
    summary.peak = std::max(summary.peak, peak);
    for (const float logit : products) summary.sum += exponential(logit - summary.peak);
    return summary;
}

/// Replaces one row's products by the objective's derivatives by them.
void Shard::differentiate_row(std::span<float> products, std::size_t label, const RowScale& scale) const {
    const double label_slope = make_logits(products, label);
    const double slope = options_.loss == Loss::softmax ? 1 : options_.scale;
    const auto peak = static_cast<float>(scale.peak);
    const auto factor = static_cast<float>(scale.factor * slope);
    for (float& logit : products) logit = factor * exponential(logit - peak);
    if (label < products.size()) {
        products[label] =
            static_cast<float>((products[label] - static_cast<float>(scale.weight * slope)) * label_slope);
    }
}

}  // namespace tutti::train::classification
