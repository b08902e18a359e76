#include <tutti/train/trainer.hpp>

#include "job/opencl/opencl_job.hpp"

namespace tutti::test {
namespace {

constexpr std::size_t floats = 16;

/// Rank 1 passes `bad`, and the others a good span. Then all show that they can go on with another set.
void check_refused(const OpenclJob& job, const Buffer& bad, std::string_view words) {
    const OwnedMemory memory = job.allocate(floats);
    const Buffer good = job.span(memory, 0, floats);
    opencl::copy(std::span<const float>(std::vector<float>(floats, 1)), good);
    const ProcessSet spoiled = job.world.duplicate();
    check_error(error_of(spoiled.allreduce(job.rank == 1 ? bad : good)), Errc::invalid_argument, {"rank 1 ", words});

    opencl::clear(good);
    job.world.allreduce(good).get();
}

TEST_CASE_FIXTURE(OpenclJob, "a cl_mem that was released after its span was made is an error on all members") {
    const opencl::Span<float> stale = span(allocate(floats), 0, floats);
    check_refused(*this, stale, "passed a cl_mem that has been released");
    check_error(error_of([&] { opencl::clear(stale); }), Errc::invalid_argument, {"has been released"});
}

TEST_CASE_FIXTURE(OpenclJob,
                  "a cl_mem that is null, or no object of the queue's platform, is an error on all members") {
    check_refused(*this, span(nullptr, 0, floats), "passed a cl_mem that is null");
    std::array<void*, 64> stranger{};
    stranger[0] = &stranger;
    check_refused(*this, opencl::Span<float>(reinterpret_cast<cl_mem>(&stranger), 0, floats, queue.get()),
                  "of another platform than its queue");
}

TEST_CASE_FIXTURE(OpenclJob, "a cl_mem that was released before its span was made is an error on all members") {
    cl_mem released = allocate(floats).get();
    check_refused(*this, opencl::Span<float>(released, 0, floats, queue.get()), "has been released");
}

TEST_CASE_FIXTURE(OpenclJob, "a cl_mem of another context than its queue is an error on all members") {
    const OpenclContext other;
    const OwnedMemory foreign = other.allocate(floats);
    check_refused(*this, span(foreign, 0, floats), "passed a cl_mem of another context than its command queue");
}

TEST_CASE_FIXTURE(OpenclJob, "a span past its buffer's end is an error on all members") {
    const OwnedMemory memory = allocate(floats);
    for (const std::size_t offset : {std::size_t{1}, floats + 1, std::size_t{1} << 38, std::size_t{1} << 62})
        check_refused(*this, span(memory, offset, floats),
                      "passed a span past the end of its cl_mem, which has 64 bytes");
}

TEST_CASE_FIXTURE(OpenclJob, "a queue that is out of order, or null, is an error on all members") {
    const OwnedMemory memory = allocate(floats);
    const auto unordered = make_queue(CL_QUEUE_OUT_OF_ORDER_EXEC_MODE_ENABLE);
    check_refused(*this, opencl::Span<float>(memory.get(), 0, floats, unordered.get()),
                  "an out-of-order command queue");
    check_refused(*this, opencl::Span<float>(memory.get(), 0, floats, nullptr), "without a command queue");
}

TEST_CASE_FIXTURE(OpenclJob, "a cl_mem that the host may not copy is an error on all members") {
    const OwnedMemory closed = allocate(floats, CL_MEM_HOST_NO_ACCESS);
    check_refused(*this, span(closed, 0, floats), "the host may not both read and write");
}

TEST_CASE_FIXTURE(OpenclJob, "a message from a bad span is an error at both ends") {
    const OwnedMemory memory = allocate(floats);
    if (rank == 0)
        check_error(error_of(world.send(span(memory, 1, floats), 1)), Errc::invalid_argument, {"past the end"});
    if (rank == 1) {
        check_error(error_of(world.receive(span(memory, 0, floats), 0)), Errc::invalid_argument,
                    {"rank 0 ", "past the end"});
    }
    if (rank == 2) check_error(error_of(world.barrier()), Errc::invalid_argument, {"rank 0 ", "past the end"});
}

TEST_CASE_FIXTURE(OpenclJob, "a device without room for some members' gradients fails the trainer on all members") {
    cl_ulong largest = 0;
    REQUIRE(clGetDeviceInfo(device, CL_DEVICE_MAX_MEM_ALLOC_SIZE, sizeof largest, &largest, nullptr) == CL_SUCCESS);
    const std::size_t count = largest / sizeof(float) / 2 + 1;
    check_error(error_of([&] { opencl::Array(span(nullptr, 0, 0), 2 * count); }), Errc::system,
                {"cannot allocate", "OpenCL device", "out of memory"});

    // Nothing touches these. Rank 2 does not share them, and brings its own gradients.
    const std::array memory{allocate(count), allocate(count), allocate(count), allocate(count)};
    train::Trainer trainer(world, {}, [](std::int64_t) {});
    const ProcessSet sharers = world.subset({0, 1});
    for (std::size_t index = 0; index < 2; ++index) {
        train::ParameterOptions options{.set = sharers, .group = "all"};
        if (rank == 2) options.gradient = span(memory[index + 2], 0, count);
        trainer.add(std::to_string(index), span(memory[index], 0, count), options);
    }
    std::array state{0};
    trainer.add_state("state", state);
    const Error error = error_of([&] { runtime.run(trainer.start()); });
    INFO(std::string(error.what()));
    CHECK(std::string_view(error.what()).find("the device is out of memory") != std::string_view::npos);
}

}  // namespace
}  // namespace tutti::test
