#pragma once

#include "job/train/classifier/reference.hpp"
#include "support/job.hpp"

#include <random>
#include <span>

namespace tutti::test {

using train::Classifier;
using train::ClassifierOptions;
using train::Loss;

inline std::span<const double> rows_of(const Numbers& matrix, Share rows, std::size_t length) {
    return std::span(matrix).subspan(rows.offset * length, rows.count * length);
}

/// The `tolerance` is relative to the largest expected element, or to one.
inline void check_close(std::span<const float> found, std::span<const double> expected, double tolerance = 1e-4) {
    REQUIRE(found.size() == expected.size());
    double largest = 1;
    for (const double value : expected) largest = std::max(largest, std::abs(value));
    const auto [one, other] = std::ranges::mismatch(
        found, expected, [&](double left, double right) { return std::abs(left - right) <= tolerance * largest; });
    if (one != found.end()) FAIL_CHECK("element ", one - found.begin(), " is ", *one, " and not ", *other);
}

/// A random problem that is the same on all members, and this member's part of it. Change `whole`, then `run`.
struct LayerCase {
    /// Rank r has as many rows as `pattern` says, which repeats.
    LayerCase(Job& joined, const ProcessSet& set, const ClassifierOptions& options,
              const std::vector<std::size_t>& pattern)
        : job(joined), classifier(set, options), whole{options} {
        std::mt19937 random(1);
        const auto draw = [&] { return static_cast<double>(random() % 65536) / 32768 - 1; };
        for (int rank = 0; rank < set.size(); ++rank) {
            const std::size_t count = pattern[rank % pattern.size()];
            if (rank == set.rank()) rows = {whole.labels.size(), count};
            for (std::size_t row = 0; row < count; ++row) {
                whole.labels.push_back(static_cast<std::int64_t>(random() % options.classes));
                whole.row_weights.push_back(1 / static_cast<double>(count));
            }
        }
        whole.features.resize(whole.labels.size() * options.features);
        whole.parameters.resize(options.classes * whole.row_length());
        std::ranges::generate(whole.features, draw);
        std::ranges::generate(whole.parameters, draw);
        load();
    }

    LayerCase(Job& joined, const ClassifierOptions& options, const std::vector<std::size_t>& pattern = {3, 1, 0, 4, 2})
        : LayerCase(joined, joined.world, options, pattern) {}

    auto own_features(const Numbers& all) const { return rows_of(all, rows, whole.options.features); }
    auto own_parameters(const Numbers& all) const { return rows_of(all, classifier.classes(), whole.row_length()); }

    void load() {
        features.assign(own_features(whole.features).begin(), own_features(whole.features).end());
        const auto own_labels = std::span(whole.labels).subspan(rows.offset, rows.count);
        labels.assign(own_labels.begin(), own_labels.end());
        std::ranges::copy(own_parameters(whole.parameters), classifier.parameters().begin());
        feature_gradient.assign(features.size(), stale);
        parameter_gradient.assign(classifier.parameters().size(), stale);
    }

    void forward() { score = job.runtime.run(classifier.forward(features, labels)); }

    void backward(train::BackwardOptions options = {}) {
        job.runtime.run(classifier.backward(feature_gradient, parameter_gradient, options));
    }

    void run(train::BackwardOptions options = {}) {
        load();
        forward();
        backward(options);
    }

    void check_score(double tolerance = 1e-5) const {
        double loss = 0;
        std::size_t correct = 0;
        std::vector<std::int64_t> predictions;
        for (std::size_t row = rows.offset; row < rows.offset + rows.count; ++row) {
            loss += whole.loss(row);
            predictions.push_back(whole.prediction(row));
            if (predictions.back() == whole.labels[row]) ++correct;
        }
        CHECK(score.loss == doctest::Approx(loss).epsilon(tolerance));
        CHECK(score.correct == correct);
        CHECK(score.rows == rows.count);
        CHECK(score.all_rows == whole.labels.size());
        CHECK(std::ranges::equal(classifier.predictions(), predictions));
    }

    void check_gradients(const Reference::Gradients& expected) const {
        check_close(feature_gradient, own_features(expected.features));
        check_close(parameter_gradient, own_parameters(expected.parameters));
    }

    void run_and_check() {
        run();
        check_score();
        check_gradients(whole.gradients());
    }

    /// What the gradients' buffers hold before `backward`.
    static constexpr float stale = 7;

    Job& job;
    Classifier classifier;
    Reference whole;
    Share rows;
    std::vector<float> features;
    std::vector<std::int64_t> labels;
    train::Score score;
    std::vector<float> feature_gradient;
    std::vector<float> parameter_gradient;
};

}  // namespace tutti::test
