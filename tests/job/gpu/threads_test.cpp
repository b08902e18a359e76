// Ranks on threads of one process, each with a GPU of its own.
#include "job/runtime/jobs_from_code.hpp"
#include "support/gpu_job.hpp"

using namespace tutti;
using namespace tutti::test;

TEST_CASE("ranks on threads reduce device buffers") {
    int devices = 0;
    require_cuda(cudaGetDeviceCount(&devices));
    SKIP_IF(devices < 2);
    const auto store = std::make_shared<MemoryStore>();
    on_threads(2, [&](int rank) {
        const GpuJob job(config_with(store, rank, 2));
        CHECK(job.device == rank);
        for (const std::size_t count : {1, 10'000}) {
            const Array<float> data(job, count, static_cast<float>(rank + 1));
            job.world.allreduce(data.all()).get();
            CHECK(is_same(data.read(), std::vector<float>(count, 3)));
        }
    });
}
