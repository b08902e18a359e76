// What can be measured of the GPU back end without a GPU. It runs on the tests' double of CUDA and NCCL.
//
//   on one host      the host's time for a call, with a double that does nothing
//   on several       how a mixed allreduce's phases overlap, with a double that takes its time. Host 0 has the GPUs
#include <tutti/cuda.hpp>
#include <tutti/tutti.hpp>

#include <cuda_runtime_api.h>

#include <algorithm>
#include <chrono>
#include <cstdio>
#include <cstdlib>
#include <map>
#include <vector>

#include "support/gpu_double/control.hpp"

namespace {

using Clock = std::chrono::steady_clock;
using tutti::gpu_double::Activity;
using tutti::gpu_double::control;

double milliseconds_in(Clock::duration duration) { return std::chrono::duration<double, std::milli>(duration).count(); }

tutti::cuda::Span<float> allocate(std::size_t count) {
    void* memory = nullptr;
    cudaStream_t stream = nullptr;
    if (cudaMalloc(&memory, count * sizeof(float)) != cudaSuccess || cudaStreamCreate(&stream) != cudaSuccess)
        throw std::runtime_error("cannot allocate on the GPU");
    return {static_cast<float*>(memory), count, stream};
}

/// `run()` makes `calls` calls. The median of nine runs, in microseconds a call.
template <class Run>
double time_calls(const tutti::ProcessSet& world, int calls, Run run) {
    std::vector<double> runs;
    while (runs.size() < 9) {
        world.barrier().get();
        const Clock::time_point start = Clock::now();
        for (int round = 0; round < 20'000 / calls; ++round) run();
        runs.push_back(1000 * milliseconds_in(Clock::now() - start) / 20'000);
    }
    std::ranges::sort(runs);
    return runs[runs.size() / 2];
}

void measure_calls(const tutti::ProcessSet& world) {
    const tutti::cuda::Span<float> on_device = allocate(2);
    std::vector<float> on_host(2);
    tutti::cuda::connect(world).get();
    tutti::gpu_double::Settings settings = control()->settings();
    settings.hollow = true;
    control()->configure(settings);

    std::vector<tutti::Future<>> queued(500);
    Clock::duration in_calls{};
    std::size_t calls = 0;
    const double queued_time = time_calls(world, static_cast<int>(queued.size()), [&] {
        const Clock::time_point start = Clock::now();
        for (tutti::Future<>& call : queued) {
            call = world.allreduce(on_device);
            tutti::cuda::hand_over(call, on_device.stream()).get();
        }
        in_calls += Clock::now() - start;
        calls += queued.size();
        for (tutti::Future<>& call : queued) call.get();
    });
    const double awaited_time = time_calls(world, 1, [&] { world.allreduce(on_device).get(); });
    const double host_time = time_calls(world, 1, [&] { world.allreduce(on_host).get(); });
    if (world.rank() != 0) return;
    std::printf("a queued allreduce and its hand-over: %.2f us, and %.2f us with its share of the final wait\n",
                1000 * milliseconds_in(in_calls) / static_cast<double>(calls), queued_time);
    std::printf("an awaited allreduce: %.2f us with device buffers, %.2f us with host buffers\n", awaited_time,
                host_time);
}

tutti::Task<> measure_phases(tutti::ProcessSet world) {
    constexpr std::size_t count = 16 << 20;
    const bool has_gpu = world.host_index() == 0;
    std::vector<float> on_host(has_gpu ? 0 : count);
    tutti::BasicBuffer<float> data = on_host;
    if (has_gpu) data = allocate(count);
    co_await world.allreduce(data);

    tutti::gpu_double::Settings settings = control()->settings();
    settings.copy_bandwidth = 0.05e9;
    settings.kernel_bandwidth = 0.2e9;
    control()->configure(settings);
    co_await world.barrier();
    control()->clear();
    const Clock::time_point start = Clock::now();
    co_await world.allreduce(data);
    const double elapsed = milliseconds_in(Clock::now() - start);

    // A kernel also waits for its peers, so its own time is the modelled one. Every member runs it.
    std::map<std::string, double> busy;
    for (const Activity& work : control()->timeline()) {
        if (work.communicator == 0) busy[std::string(work.kind)] += milliseconds_in(work.end - work.begin);
        if (work.communicator != 0 && world.rank() == 0)
            busy[std::string(work.kind)] += 1000 * static_cast<double>(work.bytes) / settings.kernel_bandwidth;
    }
    const auto everyones = co_await world.allgather_value(busy);
    if (world.rank() != 0) co_return;
    busy.clear();
    for (const auto& ones : everyones) {
        for (const auto& [kind, time] : ones) busy[kind] += time;
    }
    double sum = 0;
    for (const auto& [kind, time] : busy) {
        std::printf("%-16s %6.0f ms\n", kind.c_str(), time);
        sum += time;
    }
    std::printf("one after another, and without the network, %.0f ms; the allreduce took %.0f ms\n", sum, elapsed);
}

}  // namespace

int main() try {
    if (control() == nullptr) throw std::runtime_error("put the folder of the GPU double in LD_LIBRARY_PATH");
    const char* const host = std::getenv("TUTTI_VIRTUAL_HOST");
    const bool has_gpu = host == nullptr || std::string_view(host) == "0";
    tutti::Runtime runtime({.gpu = has_gpu});
    const tutti::ProcessSet world = runtime.world();
    if (has_gpu) tutti::cuda::select_device(world);
    if (world.host_count() == 1) measure_calls(world);
    if (world.host_count() > 1) runtime.run(measure_phases(world));
    runtime.leave();
} catch (const std::exception& error) {
    std::fprintf(stderr, "%s\n", error.what());
    return 1;
}
