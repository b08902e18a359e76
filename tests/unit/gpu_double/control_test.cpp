#include <doctest/doctest.h>
#include <unistd.h>

#include <cstdlib>
#include <thread>

#include "support/gpu_double/ranks.hpp"

namespace tutti::gpu_double {

TEST_CASE("the environment sets versions and devices, and a bad setting is a fault") {
    check_rule(1, "GPU_DOUBLE_DEVICES cannot be '3x'", [](Rank&, bool wrong) {
        setenv("GPU_DOUBLE_DEVICES", wrong ? "3x" : "3", 1);
        setenv("GPU_DOUBLE_NCCL_VERSION", "21403", 1);
        setenv("GPU_DOUBLE_BREAKDOWN", "junk", 1);
        int devices = 0;
        int version = 0;
        ok(cudaGetDeviceCount(&devices));
        ok(ncclGetVersion(&version));
        expect(devices == 3 && version == 21403 && control()->settings().breakdown == Breakdown::junk);
    });
}

TEST_CASE("without a driver, or with an old one, CUDA cannot be used") {
    for (const char* version : {"0", "12080"}) {
        check_passes(1, [&](Rank&) {
            setenv("GPU_DOUBLE_DRIVER_VERSION", version, 1);
            int number = 0;
            expect(cudaGetDeviceCount(&number) == cudaErrorInsufficientDriver);
            ok(cudaDriverGetVersion(&number));
            expect(std::to_string(number) == version);
        });
    }
}

TEST_CASE("memory runs out at the limit, and is counted") {
    check_passes(1, [](Rank&) {
        change_settings([](Settings& settings) { settings.memory_limit = 1000; });
        char* first = on_device<char>(600);
        void* second = nullptr;
        expect(cudaMalloc(&second, 600) == cudaErrorMemoryAllocation);
        ok(cudaFree(first));
        on_device<char>(500);
        pinned<char>(2000);
        std::size_t available = 0;
        std::size_t total = 0;
        ok(cudaMemGetInfo(&available, &total));
        expect(available == 500 && total == 1000);
        const Counters counters = control()->counters();
        expect(counters.device_allocations == 2 && counters.live_device_bytes == 500);
        expect(counters.peak_device_bytes == 600 && counters.peak_pinned_bytes == 2000);
        control()->clear();
        expect(control()->counters().device_allocations == 0 && control()->counters().peak_device_bytes == 500);
    });
}

TEST_CASE("a communicator takes device memory") {
    check_passes(1, [](Rank& own) {
        change_settings([](Settings& settings) { settings.memory_limit = settings.communicator_bytes; });
        const auto first = own.join();
        void* memory = nullptr;
        expect(cudaMalloc(&memory, 1) == cudaErrorMemoryAllocation);
        ncclComm_t second = nullptr;
        expect(ncclCommInitRank(&second, 1, own.ids[2], 0) == ncclUnhandledCudaError);
        ok(ncclCommAbort(first));
        own.join();
    });
}

TEST_CASE("the threads of non-blocking launches are counted, and so are premultiplied sums") {
    check_passes(1, [](Rank& own) {
        const auto blocking = own.join();
        ncclRedOp_t op{};
        ok(ncclRedOpCreatePreMulSum(&op, &own.size, ncclInt, ncclScalarHostImmediate, blocking));
        ok(ncclAllReduce(on_device(1), on_device(1), 1, ncclInt, op, blocking, nullptr));
        expect(control()->counters().launch_threads == 0);
        launch_sum(own.join(false), on_device(1));
        expect(control()->counters().launch_threads == 1 && control()->counters().premultiplied_sums == 1);
    });
}

TEST_CASE("blocking calls are listed with their threads") {
    check_passes(1, [](Rank& own) {
        const auto communicator = own.join();
        std::thread([&] { ok(ncclCommAbort(communicator)); }).join();
        const auto calls = control()->blocking_calls();
        expect(calls.size() == 2 && calls[0].kind == "init" && calls[0].thread == gettid());
        expect(calls[1].kind == "abort" && calls[1].thread != gettid());
    });
}

TEST_CASE("the timeline shows work taking the time that the bandwidths give") {
    check_passes(2, [](Rank& own) {
        change_settings([](Settings& settings) {
            settings.copy_bandwidth = 400;
            settings.kernel_bandwidth = 200;
        });
        const auto communicator = own.join();
        const auto stream = new_stream();
        int* buffer = on_device(1);
        ok(launch_sum(communicator, buffer, stream));
        ok(cudaMemcpyAsync(pinned(1), buffer, 4, cudaMemcpyDefault, stream));
        ok(cudaStreamSynchronize(stream));

        const auto timeline = control()->timeline();
        expect(timeline.size() == 2);
        const Activity& kernel = timeline[0];
        const Activity& copy = timeline[1];
        expect(kernel.kind == "ncclAllReduce" && kernel.communicator == 1 && kernel.communicator_size == 2);
        expect(copy.kind == "copy to host" && copy.bytes == 4 && copy.stream == control()->stream_id(stream));
        expect(kernel.end - kernel.begin > std::chrono::milliseconds(19) && copy.begin >= kernel.end);
        expect(copy.end - copy.begin > std::chrono::milliseconds(9));
        control()->clear();
        expect(control()->timeline().empty());
    });
}

TEST_CASE("hollow work completes at once and moves nothing") {
    check_passes(2, [](Rank& own) {
        setenv("GPU_DOUBLE_HOLLOW", "1", 1);
        const auto communicator = own.join(false);
        int* host = pinned(1);
        *host = 7;
        if (own.rank == 0) ok(launch_sum(communicator, nullptr));
        ok(cudaMemcpyAsync(host, on_device(1), 4, cudaMemcpyDefault, nullptr));
        ok(cudaStreamQuery(nullptr));
        expect(*host == 7 && control()->timeline().empty());
        ok(ncclCommAbort(communicator));
    });
}

}  // namespace tutti::gpu_double
