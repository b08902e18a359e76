// Usage: replay resnet|bert MILLISECONDS sleeping|busy REPEATS [all]
//
// Prints the median milliseconds of a training step with the default strategy. With `all`, a table of other strategies,
// which are timed turn by turn, and how much of the communication is hidden.
#include <tutti/train.hpp>

#include <cstdio>
#include <deque>
#include <map>
#include <ranges>
#include <string>
#include <vector>

#include "replay.hpp"
#include "timing.hpp"

namespace {

using tutti::train::Strategy;

struct Variant {
    std::string name;
    Strategy strategy{};
    bool computes = true;
    bool overlaps = true;
};

class Contender {
public:
    Contender(tutti::Runtime& runtime, const Variant& variant, std::vector<std::vector<float>>& weights)
        : runtime_(runtime), variant_(variant), trainer_(runtime.world(), variant.strategy, [](std::int64_t) {}) {
        for (auto& tensor : weights) parameters_.push_back(trainer_.add(std::to_string(parameters_.size()), tensor));
        runtime.run(trainer_.start());
    }

    /// Seconds a step, over one period.
    double time(const benchmark::Replay& replay) {
        const auto report = [&](std::size_t index) { trainer_.ready(parameters_[index]); };
        return benchmark::time_calls(runtime_.world(), variant_.strategy.period.value_or(1), [&] {
            if (!variant_.overlaps) replay.backward(replay.seconds, [](std::size_t) {});
            replay.backward(variant_.computes && variant_.overlaps ? replay.seconds : 0, report);
            runtime_.run(trainer_.step());
        });
    }

private:
    tutti::Runtime& runtime_;
    Variant variant_;
    tutti::train::Trainer trainer_;
    std::vector<tutti::train::Parameter> parameters_;
};

/// The step if each gradient set out the moment that it was ready, at the speed at which all travel in `alone` seconds.
double best_step(const benchmark::Replay& replay, double alone) {
    double total = 0;
    for (const benchmark::Tensor& tensor : replay.tensors) total += static_cast<double>(tensor.count);
    double ready = 0;
    double delivered = 0;
    for (const benchmark::Tensor& tensor : replay.tensors | std::views::reverse) {
        ready += replay.seconds * tensor.work;
        delivered = std::max(delivered, ready) + alone * static_cast<double>(tensor.count) / total;
    }
    return delivered;
}

void run(const std::vector<std::string>& words) {
    const benchmark::Replay replay(words);
    std::vector<Variant> variants{{"default"}};
    if (words.back() == "all") {
        variants.insert(variants.end(),
                        {{.name = "no computation", .computes = false},
                         {.name = "no overlap", .overlaps = false},
                         {"no fusion", {.bucket_bytes = 0}},
                         {"buckets of 25 MiB", {.bucket_bytes = 25 << 20}},
                         {"1 lane", {.lanes = 1}},
                         {"3 lanes", {.lanes = 3}},
                         {"float16", {.compression = tutti::train::Compression::float16}},
                         {"local SGD, period 4", {.mode = tutti::train::Mode::local_sgd, .period = 4}}});
    }
    tutti::Runtime runtime;
    std::vector<std::vector<float>> weights;
    for (const benchmark::Tensor& tensor : replay.tensors) weights.emplace_back(tensor.count);
    std::deque<Contender> contenders;
    for (const Variant& variant : variants) contenders.emplace_back(runtime, variant, weights);

    std::vector<std::vector<double>> turns(variants.size());
    for (int turn = 0; turn < replay.repeats; ++turn) {
        for (std::size_t index = 0; index < variants.size(); ++index)
            turns[index].push_back(contenders[index].time(replay));
    }
    if (runtime.world().rank() != 0) return;
    const double step = benchmark::median(turns[0]);
    if (variants.size() == 1) return (void)std::printf("%.3f\n", 1e3 * step);

    for (std::size_t index = 0; index < variants.size(); ++index) {
        const double time = benchmark::median(turns[index]);
        std::printf("  %-28s %10.3f ms %6.2f x\n", variants[index].name.c_str(), 1e3 * time, time / step);
    }
    const double alone = benchmark::median(turns[1]);
    const double can_be_hidden = replay.seconds + alone - best_step(replay, alone);
    const double hidden = replay.seconds + alone - step;
    std::printf("  %.1f ms of the communication can be hidden, and %.1f ms are: %.0f%%\n", 1e3 * can_be_hidden,
                1e3 * hidden, 100 * hidden / can_be_hidden);
}

}  // namespace

int main(int count, char** arguments) {
    try {
        run({arguments + 1, arguments + count});
    } catch (const std::exception& error) {
        std::fprintf(stderr, "replay: %s\n", error.what());
        return 1;
    }
}
