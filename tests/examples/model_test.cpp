#include "common/cores.hpp"
#include "common/mlp.hpp"
#include "common/sampler.hpp"

#include <doctest/doctest.h>

#include <algorithm>
#include <array>
#include <cmath>
#include <random>
#include <ranges>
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
    Batch batch{.global_size = 5, .inputs = std::vector<float>(3 * 6), .labels = {2, 0, 3}};
    for (float& input : batch.inputs) input = normal(random);
    Mlp model(6, std::array<std::size_t, 2>{7, 5}, 4, 1);
    for (Layer& layer : model.layers()) {
        for (float& parameter : layer.parameters) parameter = normal(random) / 2;
    }

    model.forward(batch);
    for (Layer& layer : model.layers() | std::views::reverse) model.backward(layer);

    constexpr float nudge = 1e-3F;
    for (Layer& layer : model.layers()) {
        CAPTURE(layer.name);
        CHECK(std::ranges::max(layer.gradient) > 0.01);
        for (std::size_t i = 0; i < layer.parameters.size(); ++i) {
            const float value = layer.parameters[i];
            layer.parameters[i] = value + nudge;
            const double above = model.forward(batch).loss;
            layer.parameters[i] = value - nudge;
            const double below = model.forward(batch).loss;
            layer.parameters[i] = value;
            CHECK(std::abs((above - below) / (2 * nudge) - layer.gradient[i]) < 2e-3);
        }
    }
}

TEST_CASE("in an epoch the ranks draw each sample once, and the next epoch has another order") {
    const Dataset dataset{
        .features = 1, .pixels = std::vector<std::uint8_t>(10), .labels = {0, 1, 2, 3, 4, 5, 6, 7, 8, 9}};
    std::array<std::vector<int>, 2> epochs;
    for (int rank = 0; rank < 3; ++rank) {
        Sampler sampler(dataset, 5, {.rank = rank, .ranks = 3}, 1);
        for (int step = 0; step < 4; ++step) {
            for (const int label : sampler.next().labels) epochs.at(step / 2).push_back(label);
        }
    }
    for (const std::vector<int>& epoch : epochs) CHECK(std::ranges::is_permutation(epoch, dataset.labels));
    CHECK(epochs[0] != epochs[1]);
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
