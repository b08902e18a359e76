#include <cuda.h>
#include <doctest/doctest.h>
#include <unistd.h>

#include <atomic>
#include <csignal>
#include <cstdlib>
#include <thread>

#include "support/gpu_double/ranks.hpp"

namespace tutti::gpu_double {
namespace {

/// `between` may order a write on the first stream before a read on the second.
void write_then_read(cudaStream_t first, cudaStream_t second, const std::function<void()>& between) {
    int* buffer = on_device(4);
    int* host = pinned(4);
    ok(cudaMemsetAsync(buffer, 0, 16, first));
    between();
    ok(cudaMemcpyAsync(host, buffer + 3, 4, cudaMemcpyDefault, second));
    ok(cudaStreamSynchronize(second));
    expect(host[0] == 0 && host[1] == junk_int);
}

void check_orders(const std::function<void(cudaStream_t first, cudaStream_t second)>& order) {
    check_passes(1, [&](Rank&) {
        const auto first = new_stream();
        const auto second = new_stream();
        write_then_read(first, second, [&] { order(first, second); });
    });
}

std::string bus_id(int device) {
    std::array<char, 16> text{};
    ok(cudaDeviceGetPCIBusId(text.data(), text.size(), device));
    return text.data();
}

}  // namespace

TEST_CASE("a missing stream wait is caught however long ago the first access ended") {
    check_rule(1, "a stream wait is missing", [](Rank&, bool wrong) {
        const auto first = new_stream();
        const auto second = new_stream();
        write_then_read(first, second, [&] {
            const auto event = new_event();
            if (!wrong) ok(cudaEventRecord(event, first));
            ok(cudaStreamWaitEvent(second, event));
            ok(cudaEventRecord(event, first));
            usleep(20'000);
        });
    });
}

TEST_CASE("whatever tells the host that work has ended orders it") {
    check_orders([](auto first, auto) { ok(cudaStreamSynchronize(first)); });
    check_orders([](auto first, auto) {
        ok(cudaStreamDestroy(first));
        ok(cudaDeviceSynchronize());
    });
    check_orders([](auto first, auto) {
        while (cudaStreamQuery(first) == cudaErrorNotReady) usleep(50);
    });
    check_orders([](auto first, auto) {
        const auto event = new_event();
        const auto third = new_stream();
        ok(cudaEventRecord(event, first));
        ok(cudaStreamWaitEvent(third, event));
        ok(cudaEventRecord(event, third));
        while (cudaEventQuery(event) == cudaErrorNotReady) usleep(50);
    });
    check_orders([](auto first, auto) {
        static std::atomic<bool> called = false;
        ok(cudaLaunchHostFunc(first, [](void*) { called = true; }, nullptr));
        while (!called) usleep(50);
    });
}

TEST_CASE("the legacy stream orders itself with blocking streams only") {
    check_rule(1, "a stream wait is missing", [](Rank&, bool wrong) {
        write_then_read(nullptr, new_stream(wrong ? cudaStreamNonBlocking : cudaStreamDefault), [] {});
    });
    check_rule(1, "a stream wait is missing", [](Rank&, bool wrong) {
        write_then_read(cudaStreamPerThread, wrong ? new_stream(cudaStreamDefault) : cudaStreamLegacy, [] {});
    });
}

TEST_CASE("two reads, or writes side by side, need no order, but pinned memory is watched too") {
    check_rule(1, "writes pinned memory", [](Rank&, bool wrong) {
        int* buffer = upload({1, 2});
        int* host = pinned(4);
        ok(cudaMemcpyAsync(host, buffer, 8, cudaMemcpyDeviceToHost, new_stream()));
        ok(cudaMemcpyAsync(host + (wrong ? 1 : 2), buffer, 8, cudaMemcpyDeviceToHost, new_stream()));
    });
}

TEST_CASE("a synchronous copy from pageable memory may reach the device after it returns") {
    check_rule(1, "earlier 'copy to device'", [](Rank&, bool wrong) {
        int* buffer = on_device(1);
        int pageable = 1;
        ok(cudaMemcpy(buffer, wrong ? &pageable : pinned(1), 4, cudaMemcpyHostToDevice));
        ok(cudaMemsetAsync(buffer, 0, 4, new_stream()));
    });
}

TEST_CASE("the host cannot touch device memory, which starts as junk") {
    CHECK(run_ranks(1, [](Rank&) { *static_cast<volatile int*>(on_device(1)) = 1; }).status == 128 + SIGSEGV);
    check_passes(1, [](Rank&) { expect(download(on_device(2), 2) == std::vector(2, junk_int)); });
}

TEST_CASE("bad pointers in copies are caught") {
    check_rule(1, "past the end", [](Rank&, bool wrong) { download(on_device(4) + 1, wrong ? 4 : 3); });
    check_rule(1, "has been freed", [](Rank&, bool wrong) {
        int* host = pinned(1);
        if (wrong) ok(cudaFreeHost(host));
        pinned(1);
        ok(cudaMemcpy(on_device(1), host, 4, cudaMemcpyDefault));
    });
    check_rule(1, "direction", [](Rank&, bool wrong) {
        ok(cudaMemcpy(pinned(1), on_device(1), 4, wrong ? cudaMemcpyHostToDevice : cudaMemcpyDeviceToHost));
    });
    check_rule(1, "overlap", [](Rank&, bool wrong) {
        int* buffer = on_device(4);
        ok(cudaMemcpy(buffer, buffer + (wrong ? 1 : 2), 8, cudaMemcpyDeviceToDevice));
    });
    check_rule(1, "another device", [](Rank&, bool wrong) {
        int* buffer = on_device(1);
        ok(cudaSetDevice(wrong ? 1 : 0));
        download(buffer, 1);
    });
    check_rule(1, "not the start of live device memory",
               [](Rank&, bool wrong) { ok(cudaFree(wrong ? pinned(1) : on_device(1))); });
}

TEST_CASE("memory may not be freed while queued work uses it") {
    check_rule(1, "freed while", [](Rank&, bool wrong) {
        int* buffer = on_device(1);
        ok(cudaMemset(buffer, 0, 4));
        if (!wrong) ok(cudaStreamSynchronize(nullptr));
        ok(cudaFree(buffer));
    });
    check_rule(1, "'free' writes", [](Rank&, bool wrong) {
        const auto stream = new_stream();
        void* buffer = nullptr;
        ok(cudaMallocAsync(&buffer, 4, stream));
        ok(cudaMemsetAsync(buffer, 0, 4, stream));
        ok(cudaFreeAsync(buffer, wrong ? new_stream() : stream));
        ok(cudaDeviceSynchronize());
        expect(control()->counters().live_device_bytes == 0);
    });
}

TEST_CASE("the host may touch managed memory") {
    check_passes(1, [](Rank&) {
        void* memory = nullptr;
        ok(cudaMallocManaged(&memory, 4, cudaMemAttachGlobal));
        *static_cast<int*>(memory) = 7;
        cudaPointerAttributes found{};
        ok(cudaPointerGetAttributes(&found, memory));
        expect(found.type == cudaMemoryTypeManaged && download(static_cast<int*>(memory), 1)[0] == 7);
        ok(cudaFree(memory));
    });
}

TEST_CASE("memory from a pool exists in the order of its stream") {
    check_rule(1, "earlier 'allocation'", [](Rank&, bool wrong) {
        cudaMemPoolProps properties{};
        properties.allocType = cudaMemAllocationTypePinned;
        properties.location.type = cudaMemLocationTypeDevice;
        cudaMemPool_t pool = nullptr;
        ok(cudaMemPoolCreate(&pool, &properties));
        const auto stream = new_stream();
        void* memory = nullptr;
        ok(cudaMallocFromPoolAsync(&memory, 4, pool, stream));
        ok(cudaMemsetAsync(memory, 0, 4, wrong ? new_stream() : stream));
        ok(cudaMemPoolDestroy(pool));
    });
}

TEST_CASE("streams and events must be live, and of the current device") {
    check_rule(1, "a stream is used that has been destroyed", [](Rank&, bool wrong) {
        const auto stream = new_stream();
        ok(cudaStreamDestroy(wrong ? stream : new_stream()));
        ok(cudaStreamQuery(stream));
    });
    check_rule(1, "an event is used that has been destroyed", [](Rank&, bool wrong) {
        const auto event = new_event();
        ok(cudaEventDestroy(wrong ? event : new_event()));
        ok(cudaEventSynchronize(event));
    });
    check_rule(1, "the current device is 0", [](Rank&, bool wrong) {
        ok(cudaSetDevice(2));
        CUcontext context = nullptr;
        expect(cuCtxGetCurrent(&context) == CUDA_SUCCESS);
        std::thread([&, stream = new_stream(), event = new_event()] {
            expect(cuCtxSetCurrent(wrong ? nullptr : context) == CUDA_SUCCESS);
            ok(cudaEventRecord(event, stream));
        }).join();
    });
    check_rule(1, "a stream of another device", [](Rank&, bool wrong) {
        const auto event = new_event();
        ok(cudaSetDevice(wrong ? 1 : 0));
        ok(cudaEventRecord(event, nullptr));
    });
}

TEST_CASE("a captured stream takes no event") {
    check_rule(1, "captured", [](Rank&, bool wrong) {
        const auto stream = new_stream();
        ok(cudaStreamBeginCapture(stream, cudaStreamCaptureModeGlobal));
        auto status = cudaStreamCaptureStatusNone;
        ok(cudaStreamIsCapturing(stream, &status));
        expect(status == cudaStreamCaptureStatusActive);
        cudaGraph_t graph = nullptr;
        if (!wrong) ok(cudaStreamEndCapture(stream, &graph));
        ok(cudaEventRecord(new_event(), stream));
    });
}

TEST_CASE("a host function may not call CUDA") {
    check_faults(1, "a host function", [](Rank&) {
        ok(cudaLaunchHostFunc(nullptr, [](void*) { cudaStreamQuery(nullptr); }, nullptr));
        ok(cudaDeviceSynchronize());
    });
}

TEST_CASE("CUDA_VISIBLE_DEVICES chooses among devices with distinct bus ids") {
    check_passes(1, [](Rank&) {
        setenv("CUDA_VISIBLE_DEVICES", "5,2,9,1", 1);
        int count = 0;
        ok(cudaGetDeviceCount(&count));
        expect(count == 2 && bus_id(0) == "0000:1F:00.0" && bus_id(1) == "0000:1C:00.0");
        expect(cudaSetDevice(2) == cudaErrorInvalidDevice && cudaGetLastError() == cudaErrorInvalidDevice);
        ok(cudaGetLastError());
    });
    check_passes(1, [](Rank&) {
        setenv("CUDA_VISIBLE_DEVICES", "", 1);
        int count = 1;
        expect(cudaGetDeviceCount(&count) == cudaErrorNoDevice && count == 0);
    });
}

TEST_CASE("a pointer's attributes tell its kind and device") {
    check_passes(1, [](Rank& own) {
        ok(cudaSetDevice(3));
        cudaPointerAttributes found{};
        ok(cudaPointerGetAttributes(&found, on_device(2) + 1));
        expect(found.type == cudaMemoryTypeDevice && found.device == 3);
        ok(cudaPointerGetAttributes(&found, pinned(1)));
        expect(found.type == cudaMemoryTypeHost);
        ok(cudaPointerGetAttributes(&found, &own));
        expect(found.type == cudaMemoryTypeUnregistered);
    });
}

}  // namespace tutti::gpu_double
