#include <deque>

#include "job/train/trainer/model.hpp"
#include "support/gpu_job.hpp"

using namespace tutti;
using namespace tutti::test;

namespace {

/// The model's parameters in arrays that may be on the device. Every second layer has a gradient's storage of its own.
Weights train_in_arrays(GpuJob& job, const train::Strategy& strategy, bool on_device, const Reports& reports) {
    std::deque<Array<float>> layers;
    std::deque<Array<float>> own_gradients;
    std::vector<train::Parameter> parameters;
    train::Trainer trainer(job.world, strategy, [&](std::int64_t) {
        for (std::size_t layer = 0; layer < layers.size(); ++layer) {
            std::vector<float> weights = layers[layer].read();
            std::vector<float> gradient(weights.size());
            cuda::copy(parameters[layer].gradient(), gradient);
            for (std::size_t index = 0; index < weights.size(); ++index)
                weights[index] -= static_cast<float>(rate) * gradient[index];
            cuda::copy(weights, layers[layer].all());
        }
    });
    for (const auto& weights : first_weights(job.rank)) {
        layers.emplace_back(job, std::vector<float>(weights.begin(), weights.end()), on_device);
        train::ParameterOptions options;
        if (layers.size() % 2 == 0)
            options.gradient = own_gradients.emplace_back(job, weights.size(), 0, on_device).all();
        parameters.push_back(trainer.add(std::to_string(layers.size()), layers.back().all(), options));
    }
    job.runtime.run(trainer.start());

    const auto current = [&] {
        Weights weights;
        for (const Array<float>& layer : layers) {
            const std::vector<float> values = layer.read();
            weights.emplace_back(values.begin(), values.end());
        }
        return weights;
    };
    for (int pass = 0; pass < 4; ++pass) {
        const Weights gradient = gradient_of(current(), job.rank, pass);
        for (std::size_t layer = layers.size(); layer-- > 0;) {
            if (!reports(job.rank, layer, pass)) continue;
            const std::vector<float> narrow(gradient[layer].begin(), gradient[layer].end());
            CHECK(parameters[layer].gradient().on_device() == on_device);
            cuda::copy(narrow, parameters[layer].gradient());
            trainer.ready(parameters[layer]);
        }
        job.runtime.run(trainer.step());
    }
    job.runtime.run(trainer.join());
    return current();
}

}  // namespace

TEST_CASE("parameters and gradients may be on the device, on all members or on some") {
    GpuJob job;
    const Reports patchy = [](int rank, std::size_t layer, std::int64_t pass) { return (rank + layer + pass) % 4 > 0; };
    const Weights expected = Reference{job.size, 1, patchy}.after(4);
    for (const bool on_device : {true, job.world.host_index() == 0}) {
        the_double()->clear();
        CHECK(distance(train_in_arrays(job, {.bucket_bytes = 1000, .lanes = 2}, on_device, patchy), expected) < 1e-6);
        CHECK((work_done()["ncclAllReduce"] + work_done()["ncclReduce"] > 0) == on_device);
        CHECK(distance(train_in_arrays(job, {.mode = train::Mode::local_sgd, .period = 1}, on_device, patchy),
                       expected) < 1e-6);
        CHECK(distance(train_in_arrays(job, {.compression = train::Compression::float16}, on_device, patchy),
                       expected) < 1e-3);
        const Reference clipped{.ranks = job.size, .reports = patchy, .clip_norm = 5};
        CHECK(distance(train_in_arrays(job, {.clip_norm = 5}, on_device, patchy), clipped.after(4)) < 1e-6);
    }
}
