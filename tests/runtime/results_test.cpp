#include <array>
#include <numeric>

#include "support/job.hpp"

using namespace tutti;
using namespace tutti::test;

namespace {

constexpr std::array algorithms{"auto",  "recursive_doubling", "halving_doubling", "ring", "direct", "star", "binomial",
                                "chain", "scatter_allgather",  "dissemination"};

// From nothing, through fewer than the ranks, to several frames and several segments.
constexpr std::array<std::size_t, 8> counts{0, 1, 3, 23, 1021, 16'385, 65'537, 700'001};

std::vector<int> numbers(std::size_t count, int factor) {
    std::vector<int> values(count);
    for (std::size_t i = 0; i < count; ++i) values[i] = static_cast<int>(i + 1) * factor;
    return values;
}

}  // namespace

TEST_CASE("every algorithm gives the right result at every size") {
    for (const std::string algorithm : algorithms) {
        Job job({.algorithm = algorithm});
        int root = 0;
        for (const std::size_t count : counts) {
            INFO(algorithm, " with ", count, " elements");
            const std::vector<int> sum = numbers(count, job.triangle());
            std::vector<int> data = numbers(count, job.rank + 1);
            std::vector<int> out(count);
            job.world.allreduce(data, out).get();
            CHECK((out == sum));
            job.world.allreduce(data).get();
            CHECK((data == sum));

            root = (root + 1) % job.size;
            data = job.rank == root ? sum : std::vector<int>(count);
            job.world.broadcast(data, {.root = root}).get();
            CHECK((data == sum));
            job.world.barrier().get();
        }
    }
}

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
