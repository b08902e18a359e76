#include <deque>

#include "job/train/trainer/model.hpp"
#include "support/gpu_job.hpp"

using namespace tutti;
using namespace tutti::test;

namespace {

/// Which layers have these on the device, if the member has one.
struct Places {
    bool (*value)(std::size_t layer) = [](std::size_t) { return true; };
    bool (*own_gradient)(std::size_t layer) = [](std::size_t) { return true; };
};

/// The model's parameters in arrays that may be on the device. Every second layer has a gradient's storage of its own.
Weights train_in_arrays(GpuJob& job, const train::Strategy& strategy, const Places& places, const Reports& reports) {
    std::deque<Array<float>> layers;
    std::deque<Array<float>> own_gradients;
    std::vector<train::Parameter> parameters;
    train::Trainer trainer(job.world, strategy, [&](std::int64_t) {
        for (std::size_t layer = 0; layer < layers.size(); ++layer) {
            std::vector<float> weights = layers[layer].read();
            std::vector<float> gradient(weights.size());
            backend::copy(parameters[layer].gradient(), gradient);
            for (std::size_t index = 0; index < weights.size(); ++index)
                weights[index] -= static_cast<float>(rate) * gradient[index];
            backend::copy(weights, layers[layer].all());
        }
    });
    for (const auto& weights : first_weights(job.rank)) {
        layers.emplace_back(job, std::vector<float>(weights.begin(), weights.end()), places.value(layers.size()));
        train::ParameterOptions options;
        if (layers.size() % 2 == 0)
            options.gradient =
                own_gradients.emplace_back(job, weights.size(), 0, places.own_gradient(layers.size() - 1)).all();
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
            CHECK(parameters[layer].gradient().on_device() ==
                  (job.has_device && (layer % 2 == 1 ? places.own_gradient : places.value)(layer)));
            backend::copy(narrow, parameters[layer].gradient());
            trainer.ready(parameters[layer]);
        }
        job.runtime.run(trainer.step());
    }
    job.runtime.run(trainer.join());
    return current();
}

/// Every strategy that computes on gradients must give the reference's weights.
void check_strategies(GpuJob& job, const Places& places) {
    const Weights expected = Reference{job.size, 1, three_in_four}.after(4);
    const auto trained = [&](const train::Strategy& strategy) {
        return train_in_arrays(job, strategy, places, three_in_four);
    };
    CHECK(distance(trained({.bucket_bytes = 1000, .lanes = 2}), expected) < 1e-6);
    CHECK(distance(trained({.mode = train::Mode::local_sgd, .period = 1}), expected) < 1e-6);
    CHECK(distance(trained({.compression = train::Compression::float16}), expected) < 1e-3);
    const Reference clipped{.ranks = job.size, .reports = three_in_four, .clip_norm = 5};
    CHECK(distance(trained({.clip_norm = 5}), clipped.after(4)) < 1e-6);
}

/// The bits of 16-bit parameters after some steps. The update goes through the host, wherever the shares are.
std::vector<std::uint16_t> train_shares(GpuJob& job, const train::Strategy& strategy, bool on_device) {
    std::deque<Array<bfloat16>> layers;
    std::vector<train::Parameter> parameters;
    train::Trainer trainer(job.world, strategy, [&](std::int64_t) {
        for (const train::Parameter& parameter : parameters) {
            const train::ParameterShare<> share = parameter.share();
            std::vector<float> weights(share.weights.count());
            std::vector<float> gradient(weights.size());
            backend::copy(share.weights, weights);
            backend::copy(share.gradient, gradient);
            for (std::size_t index = 0; index < weights.size(); ++index) weights[index] -= gradient[index] / 8;
            backend::copy(weights, share.weights);
        }
    });
    for (const std::size_t size : {700, 5, 300}) {
        const auto& layer = layers.emplace_back(job, size, bfloat16(static_cast<float>(job.rank)), on_device);
        parameters.push_back(trainer.add(std::to_string(size), layer.all()));
    }
    job.runtime.run(trainer.start());
    for (int pass = 0; pass < 4; ++pass) {
        for (std::size_t layer = layers.size(); layer-- > 0;) {
            if (!three_in_four(job.rank, layer, pass)) continue;
            std::vector<bfloat16> gradient(parameters[layer].value().count());
            for (std::size_t index = 0; index < gradient.size(); ++index)  // whose sums are exact in any order
                gradient[index] = bfloat16(static_cast<float>((index + job.rank + pass) % 19));
            backend::copy(gradient, parameters[layer].gradient());
            trainer.ready(parameters[layer]);
        }
        job.runtime.run(trainer.step());
    }
    job.runtime.run(trainer.join());
    std::vector<std::uint16_t> bits;
    for (const Array<bfloat16>& layer : layers) {
        for (const bfloat16 weight : layer.read()) bits.push_back(std::bit_cast<std::uint16_t>(weight));
    }
    return bits;
}

/// Parameters of equal size on the device.
struct EqualLayers {
    static constexpr std::size_t count = 5000;

    EqualLayers(GpuJob& owner, const train::Strategy& strategy)
        : job(owner), trainer(job.world, strategy, [](std::int64_t) {}) {
        for (const char* name : {"first", "second", "third"}) {
            const Buffer gradient = gradients.emplace_back(job, count, 0).all();
            parameters.push_back(trainer.add(name, values.emplace_back(job, count, 0).all(), {.gradient = gradient}));
        }
        job.runtime.run(trainer.start());
    }

    void report(std::size_t layer, float value) {
        gradients[layer].write(std::vector(count, value));
        trainer.ready(parameters[layer]);
    }

    void step(float value) {
        for (const std::size_t layer : {2, 1, 0}) report(layer, value);
        job.runtime.run(trainer.step());
    }

    bool all_gradients_are(float value) const {
        return std::ranges::all_of(gradients, [&](const Array<float>& gradient) {
            return is_same(gradient.read(), std::vector(count, value));
        });
    }

    GpuJob& job;
    std::deque<Array<float>> values;
    std::deque<Array<float>> gradients;
    train::Trainer trainer;
    std::vector<train::Parameter> parameters;
};

}  // namespace

TEST_CASE("parameters and gradients may be on the device on all members") {
    GpuJob job;
    check_strategies(job, {});
}

TEST_CASE("master weights, shares and the outer optimiser give on a device what they give on the host") {
    GpuJob job;
    using train::Compression, train::Sharding;
    for (train::Strategy strategy :
         {train::Strategy{.accumulation = 2}, train::Strategy{.compression = Compression::int8},
          train::Strategy{.accumulation = 2, .clip_norm = 50, .sharding = Sharding::optimizer},
          train::Strategy{.bucket_bytes = 0, .accumulation = 2, .sharding = Sharding::gradients},
          train::Strategy{
              .mode = train::Mode::local_sgd, .period = 2, .outer = train::OuterOptimizer(), .fragments = 2}}) {
        strategy.mixed_precision = true;
        CHECK(is_same(train_shares(job, strategy, true), train_shares(job, strategy, false)));
    }
}

TEST_CASE("members with a device train with members that have none") {
    GpuJob job({.gpu = launched_host() == 0});
    check_strategies(job, {});
}

TEST_CASE("a member may have some parameters and gradients on the device, and others on the host") {
    GpuJob job;
    check_strategies(job, {.value = [](std::size_t layer) { return layer > 1; },
                           .own_gradient = [](std::size_t layer) { return layer != 5; }});
}

TEST_CASE("members that all have a device must keep a parameter in the same place") {
    GpuJob job;
    const Array<float> weights(job, 4, 0, job.rank != 1);
    train::Trainer trainer(job.world, {}, [](std::int64_t) {});
    trainer.add("weights", weights.all());
    const Error error = error_of([&] {
        job.runtime.run(trainer.start());
        job.runtime.run(trainer.step());
    });
    check_error(error, Errc::mismatch, {"weights"});
}

TEST_CASE("a compressed sum beyond the half type's range is repeated uncompressed on the device") {
    GpuJob job;
    EqualLayers layers(job, {.compression = train::Compression::float16});
    layers.step(40'001);
    CHECK(layers.trainer.skipped_steps() == 0);
    CHECK(layers.all_gradients_are(40'001));
}

TEST_CASE("a warm step that compresses and clips allocates nothing, and copies only a few sums to the host") {
    SKIP_IF(the_double() == nullptr);
    GpuJob job;
    EqualLayers layers(job, {.bucket_bytes = 0, .compression = train::Compression::bfloat16, .clip_norm = 1});
    layers.step(1);
    layers.step(1);
    finish_stream(job.stream);
    the_double()->clear();
    layers.step(2);
    finish_stream(job.stream);

    CHECK(layers.trainer.gradient_norm() == doctest::Approx(2 * std::sqrt(3.0 * EqualLayers::count)));
    CHECK(the_double()->counters().device_allocations == 0);
    CHECK(the_double()->counters().pinned_allocations == 0);
    std::size_t bytes = 0;
    for (const gpu_double::Activity& activity : the_double()->timeline())
        bytes += activity.kind == "copy to host" ? activity.bytes : 0;
    CHECK(bytes == 6 * sizeof(double));  // a flag and a sum for each layer
    CHECK(work_done()["copy to host"] == 4);
    CHECK(work_done()["ncclAllReduce"] == 3);
}

TEST_CASE("other device collectives may run in the backward pass, wherever each member has got to") {
    GpuJob job;
    if (the_double() != nullptr) configure_double([](gpu_double::Settings& changed) { changed.shares_queues = true; });
    EqualLayers layers(job, {.bucket_bytes = 0, .lanes = 2});
    for (int step = 0; step < 6; ++step) {
        const Array<float> statistics(job, 100, static_cast<float>(job.rank + 1));
        Future<> summed;
        for (std::size_t reported = 0; reported <= 3; ++reported) {
            if (reported == static_cast<std::size_t>((job.rank + step) % 4)) {
                summed = job.world.allreduce(statistics.all());
                if (step % 2 == 1) summed.get();
            }
            if (reported < 3) layers.report(2 - reported, static_cast<float>(job.size * (job.rank + 1)));
        }
        job.runtime.run(layers.trainer.step());
        if (step % 2 == 0) summed.get();
        CHECK(is_same(statistics.read(), std::vector(100, static_cast<float>(job.triangle()))));
        CHECK(layers.all_gradients_are(static_cast<float>(job.triangle())));
    }
}

#ifndef TEST_OPENCL  // only the double takes a read that comes too early for a fault
TEST_CASE("the update may read a clipped gradient on another stream") {
    GpuJob job;
    const Array<float> value(job, 4, 0);
    const Array<float> gradient(job, 4, 3);
    std::vector<float> seen(4);
    train::Trainer trainer(job.world, {.clip_norm = 3}, [&](std::int64_t) {
        cuda::copy(cuda::Span(gradient.span().data(), 4), seen);  // on the default stream
    });
    const train::Parameter parameter = trainer.add("weight", value.all(), {.gradient = gradient.all()});
    job.runtime.run(trainer.start());
    trainer.ready(parameter);
    job.runtime.run(trainer.step());
    CHECK(seen.back() == doctest::Approx(1.5));
}
#endif
