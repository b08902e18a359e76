#include "support/job.hpp"

using namespace tutti;
using namespace tutti::test;

TEST_CASE("nobody passes a barrier before the last rank has come") {
    Job job;
    if (job.is_last()) {
        if (job.size > 1) job.await_cue();
        return job.world.barrier().get();
    }
    Future<> barrier = job.world.barrier();
    pause_for(std::chrono::milliseconds(50));
    if (job.rank == 0) {
        CHECK_FALSE(barrier.ready());
        job.cue(job.size - 1);
    }
    barrier.get();
}
