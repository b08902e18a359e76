#include "job/train/trainer/model.hpp"

using namespace tutti;
using namespace tutti::test;

namespace {

/// Saves after `stop` passes.
template <class T>
void check_resumption(Job& job, const train::Strategy& strategy, std::int64_t stop, bool has_sets,
                      train::SaveOptions options = {}) {
    const JobFolder folder(job);
    const ProcessSet half = job.world.split(job.rank % 2).get();
    const TrainedModel::Configure configure = [&](std::size_t layer, auto& chosen) {
        if (layer == 1 && has_sets) chosen.set = half;
        chosen.local = layer == 5;
    };
    const auto run = [&](BasicModel<T>& model, std::int64_t until) {
        while (model.pass < until) model.run(1, always, {8.0 / static_cast<double>(model.pass + 1), 0.1});
    };
    BasicModel<T> unbroken(job, strategy, configure, 0.5F);
    run(unbroken, 16);
    unbroken.join();

    BasicModel<T> saving(job, strategy, configure, 0.5F);
    CHECK_FALSE(job.runtime.run(saving.trainer.load(folder.path)));
    run(saving, stop);
    job.runtime.run(saving.trainer.save(folder.path, options));
    run(saving, 16);
    saving.join();
    job.runtime.run(saving.trainer.finish_saving());
    CHECK(saving.weights() == unbroken.weights());

    BasicModel<T> resumed(job, strategy, configure, 0.5F);
    CHECK(job.runtime.run(resumed.trainer.load(folder.path)));
    resumed.pass = resumed.trainer.batches() * strategy.accumulation;
    CHECK(resumed.pass == stop);
    run(resumed, 16);
    resumed.join();
    CHECK(resumed.weights() == unbroken.weights());
    CHECK(resumed.master_weights() == unbroken.master_weights());
    CHECK(resumed.velocities == unbroken.velocities);
    CHECK(resumed.trainer.loss_scale() == unbroken.trainer.loss_scale());
}

}  // namespace

TEST_CASE("a resumed run equals an unbroken one, bit for bit") {
    Job job;
    check_resumption<float>(job, {.compression = train::Compression::bfloat16, .accumulation = 2}, 4, true);
    check_resumption<float>(job, {.mode = train::Mode::local_sgd, .period = 4, .adaptive = true}, 4, true);
    check_resumption<float>(job, {.compression = train::Compression::int4}, 4, true);
    check_resumption<float>(job, {.accumulation = 2, .sharding = train::Sharding::gradients}, 4, true);
}

TEST_CASE("a checkpoint keeps the master weights and the loss scale, also in the background") {
    Job job;
    for (const train::Sharding sharding : {train::Sharding::none, train::Sharding::optimizer}) {
        const train::Strategy strategy{.sharding = sharding, .mixed_precision = true, .loss_scale_period = 3};
        check_resumption<float16>(job, strategy, 7, true, {.background = true});
    }
}

TEST_CASE("a run resumes bit for bit while a fragment is under way") {
    Job job;
    train::Strategy strategy{.mode = train::Mode::local_sgd,
                             .compression = train::Compression::int4,
                             .period = 6,
                             .outer = train::OuterOptimizer(),
                             .fragments = 2,
                             .delay = 2};
    for (const std::int64_t stop : {6, 7, 8}) check_resumption<float>(job, strategy, stop, false);
    strategy.mixed_precision = true;
    check_resumption<bfloat16>(job, strategy, 7, false, {.background = true});
}

TEST_CASE("the error of a background save comes from finish_saving, and training goes on") {
    Job job;
    TrainedModel model(job, {});
    job.runtime.run(model.trainer.save("/dev/null/folder", {.background = true}));
    model.run(2);
    check_error(error_of([&] { job.runtime.run(model.trainer.finish_saving()); }), Errc::invalid_argument,
                {"/dev/null/folder"});
    model.run(1);
    CHECK(distance(model.weights(), Reference{job.size}.after(3)) < 1e-6);
}

TEST_CASE("members that have joined follow a save that replaces a failed one") {
    Job job;
    const JobFolder folder(job);
    TrainedModel model(job, {});
    if (job.is_last()) {
        job.runtime.run(model.trainer.save("/dev/null/folder", {.background = true}));
        CHECK_THROWS_AS(job.runtime.run(model.trainer.finish_saving()), Error);
        job.runtime.run(model.trainer.save(folder.path));
    }
    model.join();
    CHECK(job.runtime.run(model.trainer.load(folder.path)));
}

TEST_CASE("members that have joined take part in a save") {
    Job job;
    for (const train::Strategy& strategy :
         {train::Strategy{}, train::Strategy{.mode = train::Mode::local_sgd},
          train::Strategy{.sharding = train::Sharding::gradients},
          train::Strategy{.mode = train::Mode::local_sgd, .period = 2, .outer = train::OuterOptimizer(), .delay = 2}}) {
        const JobFolder folder(job);
        TrainedModel model(job, strategy);
        model.run(job.is_last() ? 3 : 1);
        const Weights saved = model.weights();
        if (job.is_last()) job.runtime.run(model.trainer.save(folder.path, {.background = strategy.outer.has_value()}));
        model.join();
        job.runtime.run(model.trainer.finish_saving());

        TrainedModel resumed(job, strategy);
        CHECK(job.runtime.run(resumed.trainer.load(folder.path)));
        CHECK(resumed.trainer.steps() == 3);
        if (job.is_last()) CHECK(resumed.weights() == saved);
    }
}

TEST_CASE("shared state starts as rank 0's, and own state stays each member's") {
    Job job;
    const JobFolder folder(job);
    std::array shared{job.rank + 1};
    std::array own{job.rank + 1};
    train::Trainer trainer(job.world, {}, [](std::int64_t) {});
    trainer.add_state("epoch", shared);
    trainer.add_own_state("generator", own);
    job.runtime.run(trainer.start());
    CHECK(shared[0] == 1);
    job.runtime.run(trainer.save(folder.path));
    shared = own = {0};
    job.runtime.run(trainer.load(folder.path));
    CHECK(std::pair(shared[0], own[0]) == std::pair(1, job.rank + 1));
}
