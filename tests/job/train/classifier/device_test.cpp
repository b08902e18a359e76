#include "support/gpu_job.hpp"

#include <tutti/train/gather.hpp>

namespace tutti::test {
namespace {

TEST_CASE("allgather's gradient takes device buffers on all members or some") {
    const std::vector<std::vector<std::size_t>> patterns{{2, 2, 2}, {3, 0, 1}};
    REQUIRE(launched_size() == 3);
    for (const bool has_device : {true, !is_launched_last()}) {
        GpuJob job({.gpu = has_device});
        const int rank = job.rank;
        for (const auto& counts : patterns) {
            std::vector<float> values(std::reduce(counts.begin(), counts.end()));
            std::iota(values.begin(), values.end(), static_cast<float>(rank));
            const Array<float> out_gradient(job, values);
            const Array<float> in_gradient(job, counts[rank], -1);
            job.runtime.run(train::allgather_backward(job.world, out_gradient.all(), in_gradient.all()));

            const std::size_t offset = std::reduce(counts.begin(), counts.begin() + rank);
            std::vector<float> expected;
            for (std::size_t index = offset; index < offset + counts[rank]; ++index) {
                expected.push_back(static_cast<float>(3 * index + 3));
            }
            CHECK(is_same(in_gradient.read(), expected));
        }
    }
}

}  // namespace
}  // namespace tutti::test
