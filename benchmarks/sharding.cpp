// Usage: tutti run -n RANKS sharding memory none|optimizer|gradients PASSES
//        tutti run -n RANKS sharding step
//
// Trains layers of half a million weights with Adam. `memory` prints the bytes that a rank holds at its peak for each
// bfloat16 parameter. `step` prints how many times as long a sharded step takes as an unsharded one. The backward pass
// only writes the gradients, so a step is all communication and update.
#include <tutti/train/trainer.hpp>
#include <tutti/tutti.hpp>

#include <cmath>
#include <cstdio>
#include <deque>
#include <map>

#include "memory.hpp"
#include "timing.hpp"

namespace {

using tutti::train::Sharding;

constexpr std::size_t layer_count = 32;
constexpr std::size_t layer_size = std::size_t{1} << 19;

const std::map<std::string, Sharding> stages{
    {"none", Sharding::none}, {"optimizer", Sharding::optimizer}, {"gradients", Sharding::gradients}};

template <class T>
class Model {
public:
    Model(tutti::Runtime& runtime, Sharding stage, std::size_t layers, int passes = 1)
        : runtime_(runtime),
          passes_(passes),
          trainer_(runtime.world(), {.accumulation = passes, .sharding = stage, .mixed_precision = true},
                   [this](std::int64_t) { update(); }) {
        while (layers_.size() < layers) {
            std::vector<T>& weights = weights_.emplace_back(layer_size, T(1.0F));
            const tutti::train::Parameter parameter = trainer_.add(std::to_string(layers_.size()), weights);
            const std::size_t count = parameter.share().weights.count();
            layers_.push_back({parameter, std::vector<float>(count), std::vector<float>(count)});
        }
        runtime.run(trainer_.start());
    }

    void step() {
        for (int pass = 0; pass < passes_; ++pass) {
            for (std::size_t index = layers_.size(); index-- > 0;) {
                std::ranges::copy(weights_[index], layers_[index].parameter.template gradient<T>().begin());
                trainer_.ready(layers_[index].parameter);
            }
            runtime_.run(trainer_.step());
        }
    }

private:
    struct Layer {
        tutti::train::Parameter parameter;
        std::vector<float> means;
        std::vector<float> squares;
    };

    void update() {
        for (auto& [parameter, means, squares] : layers_) {
            const auto [offset, weights, gradient] = parameter.template share<float>();
            for (std::size_t index = 0; index < weights.size(); ++index) {
                means[index] = 0.9F * means[index] + 0.1F * gradient[index];
                squares[index] = 0.99F * squares[index] + 0.01F * gradient[index] * gradient[index];
                weights[index] -= 1e-4F * means[index] / (std::sqrt(squares[index]) + 1e-8F);
            }
        }
    }

    tutti::Runtime& runtime_;
    int passes_;
    std::deque<std::vector<T>> weights_;
    std::vector<Layer> layers_;
    tutti::train::Trainer trainer_;
};

/// The most that has been resident, with each page that several ranks map divided among them.
double peak_mebibytes() {
    using benchmark::mebibytes_of;
    return mebibytes_of("VmHWM:") - mebibytes_of("VmRSS:") + mebibytes_of("Pss:", "/proc/self/smaps_rollup");
}

void print_memory(tutti::Runtime& runtime, const std::string& stage, int passes) {
    constexpr std::size_t layers = 4 * layer_count;
    const double before = peak_mebibytes();
    Model<tutti::bfloat16> model(runtime, stages.at(stage), layers, passes);
    for (int step = 0; step < 3; ++step) model.step();
    const double own = peak_mebibytes() - before;
    const double mebibytes = runtime.world().allreduce_value(own, {.op = tutti::Op::average}).get();
    if (runtime.world().rank() == 0) std::printf("%.2f\n", mebibytes * (1 << 20) / (layers * layer_size));
}

template <class T>
void print_step_ratio(tutti::Runtime& runtime, const char* type) {
    Model<T> sharded(runtime, Sharding::gradients, layer_count);
    Model<T> whole(runtime, Sharding::none, layer_count);
    const double ratio = benchmark::time_ratio(runtime.world(), 1, [&] { sharded.step(); }, [&] { whole.step(); });
    if (runtime.world().rank() == 0) std::printf("%s %.2f  ", type, ratio);
}

}  // namespace

int main(int count, char** arguments) try {
    const std::vector<std::string> words(arguments + 1, arguments + count);
    tutti::Runtime runtime;
    if (words.size() == 3 && words[0] == "memory" && stages.contains(words[1])) {
        print_memory(runtime, words[1], std::stoi(words[2]));
    } else if (words == std::vector<std::string>{"step"}) {
        print_step_ratio<float>(runtime, "float");
        print_step_ratio<tutti::bfloat16>(runtime, "bfloat16");
        if (runtime.world().rank() == 0) std::puts("");
    } else {
        std::fputs("usage: sharding memory none|optimizer|gradients PASSES\n       sharding step\n", stderr);
        return 2;
    }
    runtime.leave();
} catch (const std::exception& error) {
    std::fprintf(stderr, "sharding: %s\n", error.what());
    return 1;
}
