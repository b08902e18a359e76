// Short runs of `train` on a small model, for comparing their weights.
#pragma once

#include "fixtures.hpp"

#include <string>
#include <vector>

namespace example::test {

using Words = std::vector<std::string>;

struct Trained {
    std::vector<float> weights;
    Outcome outcome;

    const std::string& last_line() const { return outcome.lines.back(); }
};

/// The run must succeed. The model is small, so that rounding is unlikely to move any ReLU's input across zero.
Trained train(const DataFolder& folder, const JobLayout& placement, int steps, int batch, const Words& more = {});

/// Euclidean, so a NaN anywhere shows.
double distance(const Trained& a, const Trained& b);

Words operator+(Words first, const Words& second);

}  // namespace example::test
