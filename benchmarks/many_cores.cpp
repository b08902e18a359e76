// What a rank gains from its helper threads. benchmarks/large-host runs it.
//
//   many_cores allreduce           times large allreduces, with the threads that TUTTI_THREADS or the binding gives
//   many_cores sleeping-neighbour  on two ranks that are not bound: a root reduces a mapped buffer whose owner sleeps
#include <tutti/tutti.hpp>

#include <array>
#include <chrono>
#include <cstdio>
#include <stdexcept>
#include <string_view>
#include <thread>
#include <vector>

#include "timing.hpp"

namespace {

using namespace std::chrono_literals;
using Clock = std::chrono::steady_clock;

/// The median of five batches, in milliseconds a call. Each call finds its buffer as the one before has left it.
template <class Vector>
double time_allreduce(const tutti::ProcessSet& world, std::size_t bytes) {
    Vector data(bytes / sizeof(typename Vector::value_type));
    const auto call = [&] { world.allreduce(data).get(); };
    std::array once{benchmark::time_calls(world, 2, call)};
    world.broadcast(once).get();
    std::vector<double> times(5);
    for (double& time : times) time = benchmark::time_calls(world, 2 + static_cast<int>(0.03 / once[0]), call);
    return benchmark::median(times) * 1e3;
}

void time_allreduces() {
    tutti::Runtime runtime;
    const tutti::ProcessSet world = runtime.world();
    const auto print_row = [&]<class Vector>(const char* name) {
        if (world.rank() == 0) std::printf("  %-18s", name);
        for (const std::size_t bytes : {1 << 20, 4 << 20, 32 << 20, 256 << 20}) {
            const double time = time_allreduce<Vector>(world, bytes);
            if (world.rank() == 0) std::printf(" %9.3f", time);
        }
        if (world.rank() == 0) std::puts("");
    };
    if (world.rank() == 0)
        std::printf("  %-18s %9s %9s %9s %9s\n", "ms, in place", "1 MiB", "4 MiB", "32 MiB", "256 MiB");
    print_row.operator()<std::vector<float>>("float32");
    print_row.operator()<std::vector<tutti::bfloat16>>("bfloat16");
    print_row.operator()<tutti::MappedVector<float>>("float32, mapped");
    runtime.leave();
}

/// The root's median time, in milliseconds. Rank 1 starts each call first, and sleeps while its progress thread serves
/// it.
template <class T>
double time_root(int threads, std::size_t bytes) {
    tutti::Runtime runtime({.threads = threads});
    const tutti::ProcessSet world = runtime.world();
    tutti::MappedVector<T> data(bytes / sizeof(T), T(static_cast<float>(world.rank())));
    std::vector<double> times(9);
    for (double& time : times) {
        world.barrier().get();
        if (world.rank() == 0) std::this_thread::sleep_for(1ms);
        const auto start = Clock::now();
        tutti::Future<> reduced = world.reduce(data, data);
        if (world.rank() != 0) std::this_thread::sleep_for(std::chrono::nanoseconds(bytes / 4) + 2ms);
        reduced.get();
        time = std::chrono::duration<double, std::milli>(Clock::now() - start).count();
    }
    if (static_cast<float>(data.back()) != (world.rank() == 0 ? 9.0F : 1.0F))
        throw std::runtime_error("the sum is wrong");
    runtime.leave();
    return benchmark::median(times);
}

/// A set's segments are longer if any member has helpers, so the middle column separates that gain from the threads'.
template <class T>
void compare_roots(const char* name, bool is_root, std::size_t bytes) {
    std::array<std::vector<double>, 3> times;
    for (int turn = 0; turn < 5; ++turn) {
        times[0].push_back(time_root<T>(1, bytes));
        times[1].push_back(time_root<T>(is_root ? 1 : 2, bytes));
        times[2].push_back(time_root<T>(is_root ? 2 : 1, bytes));
    }
    if (!is_root) return;
    const double one = benchmark::median(times[0]);
    const double longer = benchmark::median(times[1]);
    const double two = benchmark::median(times[2]);
    std::printf("  %-8s %4zu MiB %12.3f %15.3f %12.3f %9.2f x\n", name, bytes >> 20, one, longer, two,
                std::min(one, longer) / two);
}

void time_sleeping_neighbour() {
    const bool is_root = tutti::Runtime().world().rank() == 0;
    if (is_root)
        std::printf("  %-17s %12s %15s %12s %11s\n", "ms", "one thread", "long segments", "two threads", "speed-up");
    for (const std::size_t bytes : {32 << 20, 128 << 20}) {
        compare_roots<float>("float32", is_root, bytes);
        compare_roots<tutti::bfloat16>("bfloat16", is_root, bytes);
    }
}

}  // namespace

int main(int argc, char** argv) {  // NOLINT(bugprone-exception-escape): an error may end the program
    const std::string_view part = argc == 2 ? argv[1] : "";
    if (part != "allreduce" && part != "sleeping-neighbour") {
        std::fputs("usage: many_cores allreduce|sleeping-neighbour\n", stderr);
        return 2;
    }
    part == "allreduce" ? time_allreduces() : time_sleeping_neighbour();
}
