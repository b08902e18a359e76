#include <numeric>

#include "job/opencl/opencl_job.hpp"

namespace tutti::test {
namespace {

std::vector<float> read_floats(const opencl::Span<float>& span) {
    std::vector<float> values(span.size());
    REQUIRE(clEnqueueReadBuffer(span.queue(), span.memory(), CL_TRUE, span.offset() * sizeof(float),
                                values.size() * sizeof(float), values.data(), 0, nullptr, nullptr) == CL_SUCCESS);
    return values;
}

TEST_CASE_FIXTURE(OpenclJob, "an operation changes just its span, whether that is typed, erased or cut from another") {
    const OwnedMemory memory = allocate(8);
    const opencl::Span<float> whole = span(memory, 0, 8);
    const std::vector<float> ones(8, 1);
    opencl::copy(ones, whole);
    const opencl::Span<void> erased(memory.get(), 3, 3, ElementType::float32, queue.get());
    world.allreduce(whole.subspan(1, 1)).get();
    world.allreduce(erased.subspan(1, 2)).get();
    world.allreduce(opencl::Span<const float>(whole.subspan(0, 1)), span(memory, 7, 1)).get();
    const auto sum = static_cast<float>(size);
    CHECK(read_floats(whole) == std::vector<float>{1, sum, 1, 1, sum, sum, 1, sum});
}

TEST_CASE_FIXTURE(OpenclJob, "a set can be connected ahead of its first call") {
    opencl::connect(world, queue.get(), {.messages = true}).get();
    const OwnedMemory memory = allocate(1);
    const std::array one{1.0F};
    opencl::copy(one, span(memory, 0, 1));
    world.allreduce(span(memory, 0, 1)).get();
    CHECK(read_floats(span(memory, 0, 1)).back() == static_cast<float>(size));
}

TEST_CASE_FIXTURE(OpenclJob, "spans of one cl_mem that overlap are refused as an input and an output") {
    const OwnedMemory memory = allocate(8);
    check_error(error_of(world.allreduce(span(memory, 0, 4), span(memory, 2, 4))), Errc::invalid_argument, {"overlap"});
}

TEST_CASE_FIXTURE(OpenclJob,
                  "an operation follows the commands that its queue holds, and a queue that is handed it follows") {
    const OwnedMemory memory = allocate(4);
    opencl::clear(span(memory, 0, 4));
    cl_event gate = clCreateUserEvent(context.get(), nullptr);
    const std::vector<float> values(4, static_cast<float>(rank + 1));
    REQUIRE(clEnqueueWriteBuffer(queue.get(), memory.get(), CL_FALSE, 0, 4 * sizeof(float), values.data(), 1, &gate,
                                 nullptr) == CL_SUCCESS);
    Future<> sum = world.allreduce(span(memory, 0, 4));
    pause_for(std::chrono::milliseconds(50));
    clSetUserEventStatus(gate, CL_COMPLETE);
    clReleaseEvent(gate);

    const auto reader = make_queue(0);
    opencl::hand_over(sum, reader.get()).get();
    CHECK(read_floats({memory.get(), 0, 4, reader.get()}) == std::vector(4, static_cast<float>(triangle())));
    sum.get();
}

TEST_CASE_FIXTURE(OpenclJob, "span_of gives a kernel the cl_mem and the offset of a buffer") {
    const opencl::Array array(span(nullptr, 0, 0), 6);
    std::vector<float> values(6);
    std::iota(values.begin(), values.end(), 0.0F);
    opencl::copy(values, array.buffer());
    const opencl::Span<void> part = opencl::span_of(array.buffer().slice(2, 3));
    CHECK(part.type() == ElementType::float32);
    CHECK(read_floats({part.memory(), part.offset(), part.size(), part.queue()}) == std::vector<float>{2, 3, 4});
    check_error(error_of([&] { opencl::span_of(Buffer(values)); }), Errc::invalid_argument,
                {"not on an OpenCL device"});
}

}  // namespace
}  // namespace tutti::test
