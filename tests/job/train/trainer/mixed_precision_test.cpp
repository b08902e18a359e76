#include "job/train/trainer/model.hpp"

using namespace tutti;
using namespace tutti::test;

namespace {

template <class T>
Weights rounded(Weights weights) {
    for (auto& layer : weights) {
        for (double& weight : layer) weight = static_cast<float>(T(static_cast<float>(weight)));
    }
    return weights;
}

/// One step in float64, from the parameters that the model has. Only each pass's gradient is rounded.
template <class T>
Weights masters_after_step(const BasicModel<T>& model, int passes) {
    const double scale = model.trainer.loss_scale();
    Weights masters = model.master_weights();
    for (int rank = 0; rank < model.job.size; ++rank) {
        for (int pass = 0; pass < passes; ++pass) {
            const Weights gradient = scaled(gradient_of(model.weights(), rank, model.pass + pass), scale);
            add_scaled(masters, rounded<T>(gradient), -rate / scale / model.job.size);
        }
    }
    return masters;
}

template <class T>
void check_rule(Job& job, const train::Strategy& strategy) {
    BasicModel<T> model(job, strategy);
    for (int step = 0; step < 3; ++step) {
        const Weights expected = masters_after_step(model, strategy.accumulation);
        model.run(strategy.accumulation);
        CHECK(distance(model.master_weights(), expected) < 1e-6);
        CHECK(model.weights() == rounded<T>(model.master_weights()));
    }
}

}  // namespace

TEST_CASE("gradients are added and combined in float, and the parameters are the rounded master weights") {
    Job job;
    check_rule<bfloat16>(job, {.accumulation = 3, .mixed_precision = true});
    check_rule<float16>(job, {.accumulation = 3, .mixed_precision = true, .loss_scale = 256});
    check_rule<bfloat16>(job, {.mode = train::Mode::local_sgd, .period = 1, .mixed_precision = true});
}

TEST_CASE("the loss scale saves gradients that float16 would lose") {
    Job job;
    BasicModel<float16> model(job, {.mixed_precision = true});
    model.steepness = 0x1p-26;
    model.learning_rate = rate * 0x1p26;
    CHECK(model.trainer.loss_scale() == 65536);
    model.run(3);
    CHECK(distance(model.master_weights(), Reference{job.size}.after(3)) < 1e-3);
}

TEST_CASE("all members halve the loss scale when one overflows, and double it after its period") {
    Job job;
    BasicModel<float16> model(job,
                              {.clip_norm = 1e9, .mixed_precision = true, .loss_scale = 64, .loss_scale_period = 2});
    model.steepness = job.is_last() ? 1e6 : 1;
    model.run(2);
    CHECK(model.trainer.loss_scale() == 16);
    CHECK(model.trainer.skipped_steps() == 2);
    CHECK(model.weights() == first_weights(0));

    model.steepness = 1;
    model.run(1);
    CHECK(model.trainer.loss_scale() == 16);
    const double norm = norm_of(Reference{job.size}.gradient(first_weights(0), 2));
    CHECK(model.trainer.gradient_norm() == doctest::Approx(norm).epsilon(1e-3));
    model.run(1);
    CHECK(model.trainer.loss_scale() == 32);
}

TEST_CASE("bad batches do not take the loss scale below 1") {
    Job job;
    BasicModel<float16> model(job, {.mixed_precision = true, .loss_scale = 3});
    model.steepness = NAN;
    model.run(3);
    CHECK(model.trainer.loss_scale() == 1);
}

TEST_CASE("a loop that does not scale its loss is refused") {
    Job job;
    BasicModel<float16> model(job, {.mixed_precision = true});
    model.parameters[0].gradient();
    check_error(error_of([&] { model.trainer.ready(model.parameters[0]); }), Errc::invalid_argument, {"loss_scale()"});
}

TEST_CASE("weights that the loop sets take the place of their master weights") {
    Job job;
    BasicModel<bfloat16> model(job, {.mixed_precision = true});
    model.run(1);
    Weights expected = model.master_weights();
    expected[4][500] = 8;
    model.layers[4][500] = bfloat16(8.0F);
    model.learning_rate = 0;
    model.run(1);
    CHECK(model.master_weights() == expected);
}

TEST_CASE("a gradient of the program's own may be float") {
    Job job;
    constexpr float finer_than_bfloat16 = 1 + 0x1p-12F;
    std::vector<float> gradient(layer_sizes[1], finer_than_bfloat16);
    BasicModel<bfloat16> model(job, {.mixed_precision = true}, [&](std::size_t layer, auto& options) {
        if (layer == 1) options.gradient = gradient;
    });
    model.trainer.ready(model.parameters[1]);
    job.runtime.run(model.trainer.step());
    CHECK(model.master_weights()[1][0] ==
          doctest::Approx(first_weights(0)[1][0] - rate * finer_than_bfloat16).epsilon(1e-7));
}
