// The fixtures stand for checkpoints that users have. They must never be written anew.
#include "job/train/checkpoint/checkpoint_job.hpp"

using namespace tutti;
using namespace tutti::test;

TEST_CASE("a version-1 checkpoint of three ranks loads") {
    Job job;
    const Model model(job.world, 1000);
    CHECK(job.runtime.run(model.checkpoint.load(FIXTURES "/version-1")) == 7);
    CHECK(model.is_of_step(job.world, 7, 3));
}

TEST_CASE("a file from Python's safetensors package loads, with a manifest that follows the manual") {
    Job job;
    std::array<float, 6> weights{};
    std::array<std::int16_t, 3> counts{};
    std::array<bool, 2> mask{};
    Checkpoint checkpoint(job.world);
    checkpoint.add("weights", shaped(weights, 2, 3));
    checkpoint.add("counts", counts);
    checkpoint.add("mask", mask);
    CHECK(job.runtime.run(checkpoint.load(FIXTURES "/python")) == 0);
    CHECK(weights == std::array<float, 6>{0, 0.5, 1, 1.5, 2, 2.5});
    CHECK(counts == std::array<std::int16_t, 3>{-1, 2, 300});
    CHECK(mask == std::array{false, true});
}
