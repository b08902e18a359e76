#include <tutti/train/named.hpp>

#include <deque>

#include "support/gpu_job.hpp"

using namespace tutti;
using namespace tutti::test;

TEST_CASE("device buffers go through NCCL in one order, and members may move them between steps") {
    const GpuJob job;
    const train::NamedCollectives named(job.world);
    constexpr int names = 6;
    for (const bool is_mixed : {false, false, true, true, false}) {
        std::deque<Array<float>> data;
        for (int index = 0; index < names; ++index) {
            const bool on_device = index > 0 && (!is_mixed || (index + job.rank) % 2 != 0);
            data.emplace_back(job, 1000, static_cast<float>(index * (job.rank + 1)), on_device);
        }
        if (the_double() != nullptr) the_double()->clear();
        std::vector<Future<>> futures;
        for (int turn = 0; turn < names; ++turn) {
            const int index = job.rank % 2 == 0 ? (turn + job.rank) % names : names - 1 - turn;
            futures.push_back(named.allreduce(std::to_string(index), data[index].all()));
        }
        for (Future<>& future : futures) future.get();
        for (int index = 0; index < names; ++index)
            CHECK(is_same(data[index].read(), std::vector(1000, static_cast<float>(index * job.triangle()))));
        if (!is_mixed && the_double() != nullptr) CHECK(the_double()->counters().kernels == names - 1);
    }

    const Array<float> data(job, 1, 0);
    const cuda::Span<float> on_own_stream(data.span().data(), 1, cudaStreamPerThread);
    check_error(error_of(named.allreduce("x", on_own_stream)), Errc::invalid_argument, {"per-thread"});
}
