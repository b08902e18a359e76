#include <tutti/train/named.hpp>

#include <deque>

#include "support/gpu_job.hpp"

using namespace tutti;
using namespace tutti::test;

namespace {

/// Members submit in different orders, and move the buffers between steps. With `is_mixed`, each in its own way.
void check_named_steps(const GpuJob& job, bool is_mixed) {
    const train::NamedCollectives named(job.world);
    constexpr int names = 6;
    for (int step = 0; const bool is_moved : {false, false, true, true, false}) {
        std::deque<Array<float>> data;
        for (int index = 0; index < names; ++index) {
            const bool on_device = index > 0 && (!is_moved || (index + (is_mixed ? job.rank : 0)) % 2 != 0);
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
        const bool is_first = step++ == 0;  // which also warms up the communicator
        if (!is_first && !is_mixed && the_double() != nullptr)
            CHECK(work_done()["ncclAllReduce"] == (is_moved ? 3 : names - 1));
    }
}

}  // namespace

TEST_CASE("device buffers are reduced in one order, and members may move them between steps") {
    check_named_steps(GpuJob(), false);
}

TEST_CASE("beside a member without a device, each member may keep a name's buffer where it likes") {
    check_named_steps(GpuJob({.gpu = !is_launched_last()}), true);
}

TEST_CASE("members that all have a device must keep a name's buffers in the same place") {
    const GpuJob job;
    const train::NamedCollectives named(job.world);
    const Array<float> data(job, 4, 1, job.rank != 1);
    check_error(error_of(named.allreduce("x", data.all())), Errc::mismatch);
}

#ifndef TEST_OPENCL
TEST_CASE("a named collective refuses the per-thread default stream") {
    const GpuJob job;
    const train::NamedCollectives named(job.world);
    const Array<float> data(job, 1, 0);
    const cuda::Span<float> on_own_stream(data.span().data(), 1, cudaStreamPerThread);
    check_error(error_of(named.allreduce("x", on_own_stream)), Errc::invalid_argument, {"per-thread"});
}
#endif
