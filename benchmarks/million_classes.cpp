// Trains a classifier of a million classes by SGD, and reports the losses and each rank's peak resident memory.
// The batch is the same on any number of ranks, so the losses are too.
#include <tutti/train/classifier.hpp>
#include <tutti/tutti.hpp>

#include <array>
#include <cstdint>
#include <cstdio>
#include <fstream>
#include <random>
#include <string>
#include <string_view>
#include <vector>

namespace {

using namespace tutti::train;

constexpr std::size_t class_count = 1'000'000;
constexpr std::size_t feature_count = 128;
constexpr std::size_t batch_rows = 64;
constexpr int steps = 6;

struct Batch {
    std::vector<float> features;
    std::vector<std::int64_t> labels;
};

/// A row is its class's own random point plus fresh noise. A few steps can teach only a few classes, so every batch has
/// the same ones, spread evenly over the million.
Batch draw_batch(tutti::Share rows, int step) {
    Batch batch;
    std::uniform_real_distribution<float> uniform(-1, 1);
    for (std::size_t row = rows.offset; row < rows.offset + rows.count; ++row) {
        std::mt19937 point(row);
        std::mt19937 noise((step + 1) * batch_rows + row);
        for (std::size_t index = 0; index < feature_count; ++index) {
            batch.features.push_back(uniform(point) + uniform(noise) / 2);
        }
        batch.labels.push_back(static_cast<std::int64_t>(row * class_count / batch_rows));
    }
    return batch;
}

double peak_mebibytes() {
    std::ifstream status("/proc/self/status");
    for (std::string word; status >> word && word != "VmHWM:";) {
    }
    double kibibytes = 0;
    status >> kibibytes;
    return kibibytes / 1024;
}

tutti::Task<> train(tutti::ProcessSet world, Loss loss) {
    const float rate = loss == Loss::softmax ? 4 : 0.1F;
    Classifier classifier(world, {.features = feature_count, .classes = class_count, .loss = loss});
    const std::span<float> parameters = classifier.parameters();
    const tutti::Share rows = world.share_of(batch_rows);
    std::vector<float> feature_gradient(rows.count * feature_count);
    std::vector<float> parameter_gradient(parameters.size());

    for (int step = 0; step < steps; ++step) {
        const Batch batch = draw_batch(rows, step);
        const Score score = co_await classifier.forward(batch.features, batch.labels);
        co_await classifier.backward(feature_gradient, parameter_gradient, {.weight = 1.0 / batch_rows});
        for (std::size_t index = 0; index < parameters.size(); ++index) {
            parameters[index] -= rate * parameter_gradient[index];
        }

        std::array sums{score.loss, static_cast<double>(score.correct)};
        co_await world.allreduce(sums);
        if (world.rank() != 0) continue;
        std::printf("step %d: loss %7.4f, %2.0f of %zu correct\n", step, sums[0] / batch_rows, sums[1], batch_rows);
    }

    const std::vector<double> peaks = co_await world.allgather_value(peak_mebibytes());
    if (world.rank() != 0) co_return;
    for (int rank = 0; rank < world.size(); ++rank) std::printf("rank %d: %6.1f MiB at the peak\n", rank, peaks[rank]);
}

}  // namespace

int main(int argc, char** argv) {
    const std::string_view loss = argc > 1 ? argv[1] : "softmax";
    if (argc > 2 || (loss != "softmax" && loss != "arcface")) {
        std::fputs("usage: million_classes [softmax|arcface]\n", stderr);
        return 2;
    }
    return tutti::run(train, loss == "softmax" ? Loss::softmax : Loss::arcface);
}
