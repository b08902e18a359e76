#include "job/train/checkpoint/scene.hpp"
#include "support/gpu_job.hpp"

using namespace tutti;
using namespace tutti::test;

TEST_CASE("device tensors are saved after what their stream holds, and load on the device or the host") {
    BasicScene<GpuJob> scene;
    constexpr std::size_t count = 600'001;  // several pieces
    const std::vector<int> weights = counting<int>(count, 5);
    const std::vector<int> rows = counting<int>(count, count * scene.rank);
    const auto checkpoint_of = [&](const Array<int>& shared, const Array<int>& shard) {
        Checkpoint checkpoint(scene.world);
        checkpoint.add("weights", shared.all());
        checkpoint.add_shard("rows", shard.all(), count * scene.rank, count * scene.size);
        return checkpoint;
    };
    scene.save(checkpoint_of(Array<int>(scene, weights), Array<int>(scene, rows)), 3);
    for (const bool on_device : {true, false}) {
        const Array<int> shared(scene, count, -1, on_device);
        const Array<int> shard(scene, count, -1, on_device);
        CHECK(scene.load(checkpoint_of(shared, shard)) == 3);
        CHECK(is_same(shared.read(), weights));
        CHECK(is_same(shard.read(), rows));
    }
}
