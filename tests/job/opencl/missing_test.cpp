// The environment keeps OpenCL from working, and EXPECTED_CAUSE says how.
#include <tutti/opencl.hpp>

#include <array>

#include "support/job.hpp"

using namespace tutti;
using namespace tutti::test;

TEST_CASE("without OpenCL a span is an error on all members, which names the cause, and host buffers work") {
    const char* const cause = std::getenv("EXPECTED_CAUSE");
    REQUIRE(cause != nullptr);
    const Job job({.gpu = true});
    std::array numbers{job.rank + 1};
    job.world.allreduce(numbers).get();
    CHECK(numbers[0] == job.triangle());

    std::array<void*, 2> objects{};
    const opencl::Span<int> span(reinterpret_cast<opencl::Memory>(&objects[0]), 0, 1,
                                 reinterpret_cast<opencl::Queue>(&objects[1]));
    check_error(error_of([&] { opencl::clear(span); }), Errc::system, {"cannot use OpenCL", cause});
    const Error error = error_of(job.world.allreduce(job.rank == 0 ? Buffer(span) : Buffer(numbers)));
    check_error(error, Errc::system, {"rank 0 cannot use OpenCL", cause});
}
