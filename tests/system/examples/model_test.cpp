#include "common/cores.hpp"
#include "common/mlp.hpp"

#include <doctest/doctest.h>

#include <algorithm>
#include <array>
#include <cmath>
#include <numeric>
#include <random>
#include <vector>

namespace example::test {
namespace {

/// A process on `host` that may run on the cores whose bits are set in `mask`.
Cores on(char host, unsigned long long mask) { return {.host = {host}, .allowed = mask}; }

int threads_of_first(const std::vector<Cores>& ranks) { return fair_thread_count(ranks, 0); }

}  // namespace

TEST_CASE("the backward pass agrees with finite differences") {
    std::mt19937 random(1);
    std::normal_distribution<float> normal;
    std::vector<float> inputs(3 * 6);
    std::vector<float> slopes(3 * 5);
    for (float& input : inputs) input = normal(random);
    for (float& slope : slopes) slope = normal(random);
    Mlp model(6, std::array<std::size_t, 2>{7, 5}, 1);
    for (Layer& layer : model.layers()) {
        for (float& parameter : layer.parameters) parameter = normal(random) / 2;
    }
    const auto loss = [&] {
        return std::inner_product(slopes.begin(), slopes.end(), model.forward(inputs).begin(), 0.0);
    };

    loss();
    std::ranges::copy(slopes, model.output_gradient().begin());
    std::array<std::vector<float>, 2> gradients;
    for (const std::size_t index : {1, 0}) {
        gradients[index].assign(model.layers()[index].parameters.size(), 7);
        model.backward(index, gradients[index], /*adds=*/false);
    }

    constexpr float nudge = 1e-3F;
    for (const std::size_t index : {0, 1}) {
        CAPTURE(index);
        std::vector<float>& parameters = model.layers()[index].parameters;
        CHECK(std::ranges::max(gradients[index]) > 0.01);
        for (std::size_t i = 0; i < parameters.size(); ++i) {
            const float value = parameters[i];
            parameters[i] = value + nudge;
            const double above = loss();
            parameters[i] = value - nudge;
            const double below = loss();
            parameters[i] = value;
            CHECK(std::abs((above - below) / (2 * nudge) - gradients[index][i]) < 2e-3);
        }
    }
}

TEST_CASE("a rank runs a thread on each core that it has to itself") {
    CHECK(threads_of_first({on('a', 0b1111)}) == 4);
    CHECK(threads_of_first({on('a', 0b0111), on('a', 0b1000)}) == 3);
    CHECK(threads_of_first({on('a', 0b1111), on('b', 0b1111)}) == 4);
}

TEST_CASE("ranks that share cores divide them, but run at least one thread") {
    CHECK(threads_of_first(std::vector(3, on('a', 0b111111))) == 2);
    CHECK(threads_of_first(std::vector(2, on('a', 0b111))) == 1);
    CHECK(threads_of_first(std::vector(3, on('a', 0b11))) == 1);
}

TEST_CASE("a process finds its own cores") { CHECK(cores_of_this_process().allowed.any()); }

}  // namespace example::test
