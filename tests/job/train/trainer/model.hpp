// A least-squares model whose gradient depends on its weights and on the member's data, trained by a `Trainer` or,
// for comparison, by one process in float64.
#pragma once

#include <tutti/train/trainer.hpp>

#include <array>
#include <atomic>
#include <cmath>
#include <functional>
#include <numeric>
#include <random>

#include "support/job.hpp"

namespace tutti::test {

using Weights = std::vector<std::vector<double>>;

using LayerSizes = std::array<std::size_t, 6>;

inline constexpr LayerSizes layer_sizes{7, 300, 1, 0, 1000, 33};
inline constexpr double rate = 0.125;

inline Weights first_weights(int rank, const LayerSizes& sizes = layer_sizes) {
    Weights weights;
    for (const std::size_t size : sizes) {
        std::vector<double>& layer = weights.emplace_back(size);
        for (std::size_t index = 0; index < size; ++index)
            layer[index] = static_cast<double>((index * 7 + size) % 16) / 8 + rank;
    }
    return weights;
}

/// Of `rank`'s loss in its `pass`, counted from 0 through the run.
inline double slope(double weight, std::size_t layer, std::size_t index, int rank, std::int64_t pass) {
    const auto wave = static_cast<double>(layer * 31 + index * 3 + static_cast<std::size_t>(rank * 17 + pass * 5));
    return (1 + 0.5 * std::sin(wave)) * (weight - std::cos(wave));
}

/// Says whether `rank` has a gradient for `layer` in `pass`.
using Reports = std::function<bool(int rank, std::size_t layer, std::int64_t pass)>;

inline bool always(int /*rank*/, std::size_t /*layer*/, std::int64_t /*pass*/) { return true; }

/// What `rank` adds up in `count` passes from `first` on.
inline Weights gradient_of(const Weights& weights, int rank, std::int64_t first, std::int64_t count = 1,
                           const Reports& reports = always) {
    Weights gradient;
    for (std::size_t layer = 0; layer < weights.size(); ++layer) {
        std::vector<double>& sums = gradient.emplace_back(weights[layer].size());
        for (std::int64_t pass = first; pass < first + count; ++pass) {
            if (!reports(rank, layer, pass)) continue;
            for (std::size_t index = 0; index < sums.size(); ++index)
                sums[index] += slope(weights[layer][index], layer, index, rank, pass);
        }
    }
    return gradient;
}

inline void add_scaled(Weights& to, const Weights& from, double factor) {
    for (std::size_t layer = 0; layer < to.size(); ++layer) {
        for (std::size_t index = 0; index < to[layer].size(); ++index) to[layer][index] += factor * from[layer][index];
    }
}

inline Weights scaled(Weights weights, double factor) {
    add_scaled(weights, Weights(weights), factor - 1);
    return weights;
}

inline double norm_of(const Weights& weights) {
    double squares = 0;
    for (const auto& layer : weights) {
        for (const double weight : layer) squares += weight * weight;
    }
    return std::sqrt(squares);
}

inline double distance(Weights one, const Weights& other) {
    add_scaled(one, other, -1);
    return norm_of(one) / norm_of(other);
}

/// The model with parameters of type `T`, and plain SGD, or momentum if that is given. The update works in `float`.
template <class T>
struct BasicModel {
    using Configure = std::function<void(std::size_t layer, train::ParameterOptions&)>;

    BasicModel(Job& owner, const train::Strategy& strategy, const Configure& configure = {}, float inertia = 0,
               const LayerSizes& sizes = layer_sizes)
        : job(owner), momentum(inertia), trainer(owner.world, strategy, [this](std::int64_t) { update(); }) {
        for (const auto& layer : first_weights(job.rank, sizes)) {
            layers.emplace_back();
            for (const double weight : layer) layers.back().push_back(T(static_cast<float>(weight)));
        }
        velocities.resize(layers.size());
        for (std::size_t layer = 0; layer < layers.size(); ++layer) {
            train::ParameterOptions options;
            if (configure) configure(layer, options);
            parameters.push_back(trainer.add("layer " + std::to_string(layer), layers[layer], options));
            velocities[layer].resize(parameters.back().share().weights.count());
            trainer.add_state(parameters.back(), "velocity", velocities[layer]);
        }
        job.runtime.run(trainer.start());
    }

    /// Reports in an order of this rank's own.
    void backward(const Reports& reports = always) {
        std::vector<std::size_t> order{0, 1, 2, 3, 4, 5};
        std::ranges::shuffle(order, random);
        const double scale = steepness * trainer.loss_scale();
        for (const std::size_t layer : order) {
            if (!reports(job.rank, layer, pass)) continue;
            const std::span<T> gradient = parameters[layer].template gradient<T>();
            if (!parameters[layer].holds_gradient()) std::ranges::fill(gradient, T(0.0F));
            for (std::size_t index = 0; index < gradient.size(); ++index) {
                const double part =
                    scale * slope(static_cast<float>(layers[layer][index]), layer, index, job.rank, pass);
                gradient[index] = T(static_cast<float>(gradient[index]) + static_cast<float>(part));
            }
            trainer.ready(parameters[layer]);
        }
        ++pass;
    }

    void run(std::int64_t passes, const Reports& reports = always, train::StepReport report = {}) {
        for (; passes > 0; --passes) {
            backward(reports);
            job.runtime.run(trainer.step(report));
        }
    }

    void join() { job.runtime.run(trainer.join()); }

    Weights weights() const {
        Weights wide;
        for (const auto& layer : layers) {
            wide.emplace_back();
            for (const T weight : layer) wide.back().push_back(static_cast<float>(weight));
        }
        return wide;
    }

    /// What the updates work on, from all members' shares if `is_sharded`.
    Weights master_weights(bool is_sharded = false) const {
        Weights wide;
        for (const train::Parameter& parameter : parameters) {
            const std::span<float> own = parameter.share<float>().weights;
            std::vector<float> all(own.begin(), own.end());
            if (is_sharded) all = job.world.allgather_ragged(own).get().values;
            wide.emplace_back(all.begin(), all.end());
        }
        return wide;
    }

    bool is_alike_everywhere() const {
        const Weights own = weights();
        return std::ranges::count(job.world.allgather_value(own).get(), own) == job.size;
    }

    void update() {
        for (std::size_t layer = 0; layer < layers.size(); ++layer) {
            const auto [offset, weights, gradient] = parameters[layer].template share<float>();
            for (std::size_t index = 0; index < gradient.size(); ++index) {
                velocities[layer][index] = momentum * velocities[layer][index] + gradient[index];
                weights[index] -= learning_rate * velocities[layer][index];
            }
        }
    }

    Job& job;
    float momentum;
    float learning_rate = rate;
    double steepness = 1;  ///< A factor on the loss.
    std::mt19937 random{static_cast<unsigned>(job.rank)};
    std::int64_t pass = 0;
    std::vector<std::vector<T>> layers;
    std::vector<std::vector<float>> velocities;
    std::vector<train::Parameter> parameters;
    train::Trainer trainer;
};

using TrainedModel = BasicModel<float>;

/// A folder for a job's checkpoint, which goes when all members are done with it.
struct JobFolder {
    explicit JobFolder(const Job& job) : world(job.world) {}
    JobFolder(const JobFolder&) = delete;

    ~JobFolder() {  // NOLINT(bugprone-exception-escape): a test may end so
        world.barrier().get();
        if (world.rank() == 0) std::filesystem::remove_all(path);
        world.barrier().get();
    }

    ProcessSet world;
    std::filesystem::path path =
        std::filesystem::temp_directory_path() / ("tutti-trainer-" + std::to_string(::getppid()));
};

/// Makes `job` that of the members of `set` alone.
inline void narrow_to(Job& job, const ProcessSet& set) {
    job.world = set;
    job.rank = set.rank();
    job.size = set.size();
}

inline bool three_in_four(int rank, std::size_t layer, std::int64_t pass) { return (rank + layer + pass) % 4 > 0; }

/// Synchronous training in one process. `divisor` is given the step, from 0.
struct Reference {
    Weights gradient(const Weights& weights, std::int64_t step) const {
        Weights sum = scaled(weights, 0);
        for (int rank = 0; rank < ranks; ++rank)
            add_scaled(sum, gradient_of(weights, rank, step * passes, passes, reports), 1);
        return scaled(sum, 1 / (divisor ? divisor(step) : ranks));
    }

    Weights after(std::int64_t steps) const {
        Weights weights = first_weights(0);
        for (std::int64_t step = 0; step < steps; ++step) {
            const Weights whole = gradient(weights, step);
            add_scaled(weights, whole, -rate * std::min(1.0, clip_norm / norm_of(whole)));
        }
        return weights;
    }

    int ranks;
    int passes = 1;
    Reports reports = always;
    std::function<double(std::int64_t)> divisor{};
    double clip_norm = INFINITY;
};

}  // namespace tutti::test
