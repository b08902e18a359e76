#include "trained.hpp"

#include <doctest/doctest.h>

#include <algorithm>
#include <cmath>
#include <cstring>

namespace example::test {

Trained train(const DataFolder& folder, const JobLayout& placement, int steps, int batch, const Words& more) {
    const Words model{"--data", folder.path(), "--hidden", "16,12", "--save", folder / "weights"};
    const Words plan{"--learning-rate", "0.02", "--steps", std::to_string(steps), "--batch", std::to_string(batch)};
    const std::size_t head_biases = std::ranges::count(more, "--arcface") > 0 ? 0 : 10;
    Trained trained{.weights = std::vector<float>(21 * 16 + 17 * 12 + 12 * 10 + head_biases),
                    .outcome = run_train(placement, model + plan + more)};
    REQUIRE_MESSAGE(trained.outcome.status == 0, trained.outcome.text());

    const std::string bytes = read_file(folder / "weights");
    std::filesystem::remove(folder / "weights");
    REQUIRE(bytes.size() == trained.weights.size() * sizeof(float));
    std::memcpy(trained.weights.data(), bytes.data(), bytes.size());
    return trained;
}

double distance(const Trained& a, const Trained& b) {
    REQUIRE(a.weights.size() == b.weights.size());
    double sum = 0;
    for (std::size_t i = 0; i < a.weights.size(); ++i) sum += std::pow(a.weights[i] - b.weights[i], 2);
    return std::sqrt(sum);
}

Words operator+(Words first, const Words& second) {
    first.insert(first.end(), second.begin(), second.end());
    return first;
}

}  // namespace example::test
