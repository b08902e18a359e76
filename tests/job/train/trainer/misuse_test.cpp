#include <tutti/train/classifier.hpp>

#include "job/train/trainer/model.hpp"

using namespace tutti;
using namespace tutti::test;
using train::Mode;
using train::Trainer;

namespace {

void no_update(std::int64_t /*step*/) {}

template <class Action>
void check_refused(Action action, std::initializer_list<std::string_view> parts) {
    check_error(error_of(action), Errc::invalid_argument, parts);
}

}  // namespace

TEST_CASE("a strategy's conflicting choices are refused, naming both") {
    const Job job;
    const auto check = [&](const train::Strategy& strategy, std::initializer_list<std::string_view> parts) {
        check_refused([&] { Trainer(job.world, strategy, no_update); }, parts);
    };
    check({.mode = Mode::sharded_classifier, .period = 4},
          {"`period = 4`", "`mode = sharded_classifier`", "local SGD"});
    check({.op = Op::sum, .predivide = 2}, {"`predivide = 2`", "`op = sum`"});
    check({.op = Op::adasum, .compression = train::Compression::float16}, {"`compression = float16`", "`op = adasum`"});
    check({.mode = Mode::local_sgd, .compression = train::Compression::bfloat16}, {"bfloat16", "`mode = local_sgd`"});
    check({.op = Op::max}, {"`op = max`", "average, sum or adasum"});
    check({.accumulation = 0}, {"`accumulation = 0`"});
    check({.clip_norm = NAN}, {"`clip_norm = nan`"});
    const train::OuterOptimizer outer;
    check({.outer = outer}, {"`outer = {0.7, 0.9}`", "`mode = allreduce`"});
    check({.mode = Mode::local_sgd, .outer = train::OuterOptimizer{.momentum = 1}}, {"`outer = {0.7, 1}`", "below 1"});
    check({.mode = Mode::local_sgd, .fragments = 2}, {"`fragments = 2`", "`outer = not given`"});
    check({.mode = Mode::local_sgd, .period = 8, .outer = outer, .fragments = 2, .delay = 5},
          {"`delay = 5`", "`period = 8`"});
    check({.mode = Mode::local_sgd, .compression = train::Compression::int4}, {"`compression = int4`", "`outer`"});
    check({.mode = Mode::local_sgd, .sharding = train::Sharding::optimizer},
          {"`sharding = optimizer`", "`mode = local_sgd`"});
    check({.compression = train::Compression::int8, .sharding = train::Sharding::gradients},
          {"`sharding = gradients`", "int8"});
    check({.loss_scale = 0}, {"`loss_scale = 0`"});

    Trainer with_outer(job.world, {.mode = Mode::local_sgd, .outer = outer}, no_update);
    std::vector<double> wide(3);
    check_refused([&] { with_outer.add("wide", wide); }, {"float64", "`outer`"});

    Trainer trainer(job.world, {.mode = Mode::local_sgd}, no_update);
    train::Classifier sharded(job.world, {.features = 2, .classes = 5});
    if (job.size > 1) check_refused([&] { trainer.add("head", sharded); }, {"is sharded", "`mode`"});
}

TEST_CASE("members that differ in strategy or parameters cannot start, and are told how") {
    Job job;
    SKIP_IF(job.size == 1);
    std::vector<float> weights(12, static_cast<float>(job.rank));
    const auto check = [&](const train::Strategy& odd, const std::function<void(Trainer&)>& add_oddly,
                           std::string_view text) {
        Trainer trainer(job.world, job.is_last() ? odd : train::Strategy{}, no_update);
        if (job.is_last()) add_oddly(trainer);
        if (!job.is_last()) trainer.add("weights", shaped(weights, 3, 4));
        check_error(error_of([&] { job.runtime.run(trainer.start()); }), Errc::mismatch, {text});
        CHECK(weights.back() == job.rank);
    };
    const auto add_usually = [&](Trainer& trainer) { trainer.add("weights", shaped(weights, 3, 4)); };
    check({.lanes = 2}, add_usually, "the strategy's `lanes` is 0 on rank 0 but 2 on rank");
    check(
        {}, [&](Trainer& trainer) { trainer.add("biases\n", weights); },
        R"(parameter 0 is "weights" on rank 0 but "biases\x0a")");
    check(
        {}, [&](Trainer& trainer) { trainer.add("weights", shaped(weights, 4, 3)); },
        "float32[3x4] on rank 0 but float32[4x3]");
    check({}, [](Trainer&) {}, R"("weights" on rank 0 but missing on rank)");
    check(
        {},
        [&](Trainer& trainer) { trainer.add("weights", shaped(weights, 3, 4), {.set = job.world.subset({job.rank})}); },
        "which gives it another set");
}

TEST_CASE("a bad parameter is refused") {
    const Job job;
    std::vector<float> weights(12);
    std::vector<double> wider(12);
    std::vector<int> counts(3);
    Trainer trainer(job.world, {}, no_update);
    const train::Parameter parameter = trainer.add("weights", weights);
    check_refused([&] { trainer.add("weights", weights); }, {R"("weights" was given twice)"});
    check_refused([&] { trainer.add(std::string(257, 'w'), weights); }, {"1 to 256 bytes"});
    check_refused([&] { trainer.add("counts", counts); }, {"floating type"});
    check_refused([&] { trainer.add("other", weights, {.gradient = wider}); }, {"but its gradient 12 float64"});
    check_refused([&] { trainer.add("other", weights, {.sparse = true}); }, {"needs a shape"});
    check_refused([&] { trainer.add("other", shaped(weights, 5, 2)); }, {"the shape 5x2"});
    check_refused([&] { trainer.ready(parameter); }, {"before start()"});
    check_refused([&] { (void)parameter.gradient(); }, {"before start()"});
}

TEST_CASE("a misuse in the loop changes nothing") {
    Job job;
    TrainedModel model(job, {.bucket_bytes = 0});
    TrainedModel other(job, {});
    std::vector<float> more(3);
    model.backward();
    check_refused([&] { model.trainer.ready(model.parameters[1]); }, {R"("layer 1" was reported twice)"});
    check_refused([&] { model.trainer.ready(other.parameters[1]); }, {"another trainer"});
    check_refused([&] { model.trainer.ready(model.parameters[1], {}, more); }, {"is not sparse"});
    check_refused([&] { model.trainer.add("late", more); }, {"before start()"});
    check_refused([&] { (void)model.parameters[0].gradient<double>(); }, {"is float32 on the host"});
    check_refused([&] { job.runtime.run(model.trainer.save("nowhere")); }, {"middle of a step"});
    job.runtime.run(model.trainer.step());
    CHECK(distance(model.weights(), Reference{job.size}.after(1)) < 1e-6);
}

TEST_CASE("a sparse index out of range is refused") {
    Job job;
    std::vector<float> table(6);
    Trainer trainer(job.world, {}, no_update);
    const train::Parameter parameter = trainer.add("table", shaped(table, 3, 2), {.sparse = true});
    job.runtime.run(trainer.start());
    const std::vector<std::int64_t> indices{0, 3, 1};
    check_refused([&] { trainer.ready(parameter, indices, table); }, {"has 3 rows, and none with the index 3"});
    check_refused([&] { trainer.ready(parameter, std::span(indices).first(1), table); },
                  {"are 2 float32 elements, not 6"});
}

TEST_CASE("a step that fails leaves the parameters as they were, and the error sticks") {
    for (const train::Strategy& strategy :
         {train::Strategy{.bucket_bytes = 0}, train::Strategy{.mode = Mode::local_sgd, .period = 1}}) {
        Job job;
        SKIP_IF(job.size == 1);
        TrainedModel model(job, strategy);
        model.run(1);
        job.world.barrier().get();
        if (job.is_last()) continue;
        Weights expected = model.weights();
        if (strategy.mode == Mode::local_sgd) add_scaled(expected, gradient_of(expected, job.rank, 1), -rate);
        check_error(error_of([&] { model.run(1); }), Errc::peer_lost);
        CHECK(distance(model.weights(), expected) < 1e-6);
        check_error(error_of([&] { model.join(); }), Errc::peer_lost);
    }
}

TEST_CASE("a report during a step is refused") {
    Job job;
    std::vector<float> weights(3);
    std::optional<train::Parameter> parameter;
    Trainer* self = nullptr;
    Trainer trainer(job.world, {}, [&](std::int64_t) {
        check_refused([&] { self->ready(*parameter); }, {"ready() was called before step() had returned"});
    });
    self = &trainer;
    parameter = trainer.add("weights", weights);
    job.runtime.run(trainer.start());
    job.runtime.run(trainer.step());
    CHECK(trainer.steps() == 1);
}

TEST_CASE("an exception on one member ends the run on all, and nothing is left to report") {
    for (const bool is_in_update : {false, true}) {
        Job job;
        std::vector<float> weights(3);
        const auto train = [&] {
            Trainer trainer(job.world, {}, [&](std::int64_t) {
                if (job.is_last()) throw Error(Errc::aborted, "the loss is NaN");
            });
            trainer.add("weights", weights);
            job.runtime.run(trainer.start());
            if (job.is_last() && !is_in_update) throw Error(Errc::aborted, "the loss is NaN");
            for (int step = 0; step < 2; ++step) job.runtime.run(trainer.step());
        };
        check_error(error_of(train), Errc::aborted,
                    {is_in_update || job.is_last() ? "the loss is NaN" : "an exception"});
        job.world.barrier().get();
        CHECK_NOTHROW(job.runtime.leave());
    }
}
