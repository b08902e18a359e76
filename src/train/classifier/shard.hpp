// One member's classes, and all the arithmetic on them. Nothing here communicates.
#pragma once

#include <tutti/train/classifier.hpp>

#include <cstddef>
#include <cstdint>
#include <limits>
#include <span>
#include <vector>

namespace tutti::train::classification {

/// What some classes contribute to one row's softmax.
struct RowSummary {
    /// Takes in classes that come after these.
    void merge(const RowSummary& later);

    double sum = 0;                                        ///< Of exp(logit - peak).
    double label_logit = 0;                                ///< Zero unless the label is among the classes.
    std::int64_t best_class = -1;                          ///< The likeliest without a margin,
    float best = -std::numeric_limits<float>::infinity();  ///< and its product with the row.
    float peak = std::numeric_limits<float>::lowest();     ///< Finite, so that a logit of -∞ adds nothing to `sum`.
};

/// A row's weight times its probability of a class is `factor * exp(logit - peak)`.
struct RowScale {
    double weight;
    double factor;
    double peak;
};

/// All members' rows, each of `row_length` inputs: the features and a one for the bias, or for ArcFace unit vectors.
struct GatheredBatch {
    std::vector<float> inputs;
    std::vector<std::int64_t> labels;
};

/// It holds one tile of logits at a time, and computes each again for the gradients.
class Shard {
public:
    Shard(const ClassifierOptions& options, Share classes);

    const ClassifierOptions& options() const { return options_; }
    Share classes() const { return classes_; }
    std::size_t row_length() const { return row_length_; }
    std::span<float> parameters() { return parameters_; }

    /// Differs, but for a rare chance, once a parameter has changed. It reads them at the speed of memory.
    std::uint64_t fingerprint() const noexcept;

    /// One for each row.
    std::vector<RowSummary> summarize(const GatheredBatch& batch);

    /// Returns these classes' term of the gradient with respect to the batch's inputs.
    std::vector<float> differentiate(const GatheredBatch& batch, std::span<const RowScale> scales,
                                     std::span<float> parameter_gradient, bool adds);

private:
    MatrixView weights_of(Share tile);
    std::span<float> multiply(MatrixView inputs, MatrixView weights);
    double make_logits(std::span<float> products, std::size_t label) const;
    RowSummary summarize_row(std::span<float> products, std::size_t first_class, std::size_t label) const;
    void differentiate_row(std::span<float> products, std::size_t label, const RowScale& scale) const;

    ClassifierOptions options_;
    Share classes_;
    std::size_t row_length_;
    MatrixProduct add_product_;
    std::vector<float> parameters_;

    // Of the current tile.
    std::vector<float> products_;
    std::vector<float> unit_weights_;
    std::vector<double> unit_factors_;
};

}  // namespace tutti::train::classification
