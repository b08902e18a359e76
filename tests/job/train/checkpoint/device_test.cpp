#include "job/train/checkpoint/checkpoint_job.hpp"
#include "support/gpu_job.hpp"

using namespace tutti;
using namespace tutti::test;

TEST_CASE("device tensors are saved after what their stream holds, and load on the device or the host") {
    BasicCheckpointJob<GpuJob> job;
    constexpr std::size_t count = 600'001;  // several pieces
    const std::vector<int> weights = counting<int>(count, 5);
    const std::vector<int> rows = counting<int>(count, count * job.rank);
    const auto checkpoint_of = [&](const Array<int>& shared, const Array<int>& shard) {
        Checkpoint checkpoint(job.world);
        checkpoint.add("weights", shared.all());
        checkpoint.add_shard("rows", shard.all(), count * job.rank, count * job.size);
        return checkpoint;
    };
    train::SaveOptions options;
    SUBCASE("at once") {}
    SUBCASE("in the background") { options.background = true; }
    job.save(checkpoint_of(Array<int>(job, weights), Array<int>(job, rows)), 3, options);
    for (const bool on_device : {true, false}) {
        const Array<int> shared(job, count, -1, on_device);
        const Array<int> shard(job, count, -1, on_device);
        CHECK(job.load(checkpoint_of(shared, shard)) == 3);
        CHECK(is_same(shared.read(), weights));
        CHECK(is_same(shard.read(), rows));
    }
}
