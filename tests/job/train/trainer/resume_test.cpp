#include "job/train/trainer/model.hpp"

using namespace tutti;
using namespace tutti::test;

TEST_CASE("a resumed run equals an unbroken one, bit for bit") {
    Job job;
    const auto folder = std::filesystem::temp_directory_path() / ("tutti-resume-" + std::to_string(::getppid()));
    const ProcessSet half = job.world.split(job.rank % 2).get();
    const TrainedModel::Configure with_sets = [&](std::size_t layer, auto& options) {
        if (layer == 1) options.set = half;
        options.local = layer == 5;
    };
    for (const train::Strategy& strategy :
         {train::Strategy{.compression = train::Compression::bfloat16, .accumulation = 2},
          train::Strategy{.mode = train::Mode::local_sgd, .period = 4, .adaptive = true}}) {
        const auto run = [&](TrainedModel& model, std::int64_t until) {
            while (model.pass < until) model.run(1, always, {8.0 / static_cast<double>(model.pass + 1), 0.1});
        };
        TrainedModel unbroken(job, strategy, with_sets, 0.5F);
        CHECK_FALSE(job.runtime.run(unbroken.trainer.load(folder)));
        run(unbroken, 4);  // under local SGD, in the middle of a period
        job.runtime.run(unbroken.trainer.save(folder));
        run(unbroken, 12);

        TrainedModel resumed(job, strategy, with_sets, 0.5F);
        CHECK(job.runtime.run(resumed.trainer.load(folder)));
        resumed.pass = resumed.trainer.steps() * strategy.accumulation;
        CHECK(resumed.pass == 4);
        run(resumed, 12);
        CHECK(resumed.layers == unbroken.layers);
        CHECK(resumed.velocities == unbroken.velocities);

        job.world.barrier().get();
        if (job.rank == 0) std::filesystem::remove_all(folder);
        job.world.barrier().get();
    }
}

TEST_CASE("members that have joined take part in a save") {
    Job job;
    const auto folder = std::filesystem::temp_directory_path() / ("tutti-joined-" + std::to_string(::getppid()));
    for (const train::Mode mode : {train::Mode::allreduce, train::Mode::local_sgd}) {
        TrainedModel model(job, {.mode = mode});
        model.run(job.is_last() ? 3 : 1);
        const Weights saved = model.weights();
        if (job.is_last()) job.runtime.run(model.trainer.save(folder));
        model.join();

        TrainedModel resumed(job, {.mode = mode});
        CHECK(job.runtime.run(resumed.trainer.load(folder)));
        CHECK(resumed.trainer.steps() == 3);
        if (job.is_last()) CHECK(resumed.weights() == saved);
        job.world.barrier().get();
        if (job.rank == 0) std::filesystem::remove_all(folder);
        job.world.barrier().get();
    }
}

TEST_CASE("shared state starts as rank 0's, and own state stays each member's") {
    Job job;
    const auto folder = std::filesystem::temp_directory_path() / ("tutti-state-" + std::to_string(::getppid()));
    std::array shared{job.rank + 1};
    std::array own{job.rank + 1};
    train::Trainer trainer(job.world, {}, [](std::int64_t) {});
    trainer.add_state("epoch", shared);
    trainer.add_own_state("generator", own);
    job.runtime.run(trainer.start());
    CHECK(shared[0] == 1);
    job.runtime.run(trainer.save(folder));
    shared = own = {0};
    job.runtime.run(trainer.load(folder));
    CHECK(std::pair(shared[0], own[0]) == std::pair(1, job.rank + 1));
    job.world.barrier().get();
    if (job.rank == 0) std::filesystem::remove_all(folder);
}
