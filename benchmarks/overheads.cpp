// What tutti costs beside moving data. benchmarks/one-host runs each of these measurements on two ranks.
#include <tutti/tutti.hpp>

#include <sys/resource.h>
#include <unistd.h>

#include <cstdio>
#include <filesystem>
#include <fstream>
#include <map>
#include <string>
#include <thread>

#include "timing.hpp"

namespace {

using namespace std::chrono_literals;
using tutti::ProcessSet;

constexpr double mib = 1 << 20;

/// Prints the largest of the ranks' figures.
void report(const ProcessSet& world, const std::string& what, double figure, const char* unit) {
    world.allreduce(std::span(&figure, 1), {.op = tutti::Op::max}).get();
    if (world.rank() == 0) std::printf("%-64s %10.2f %s\n", what.c_str(), figure, unit);
}

double peak_mib() {
    rusage usage{};
    ::getrusage(RUSAGE_SELF, &usage);
    return static_cast<double>(usage.ru_maxrss) / 1024;
}

double entries_in(const char* folder) {
    return static_cast<double>(std::distance(std::filesystem::directory_iterator(folder), {}));
}

void memory(const ProcessSet& world) {
    constexpr std::size_t bytes = 1 << 30;
    std::vector<tutti::float16> in(bytes /
                                   2);  // partial results are twice as wide, and so need the most scratch memory
    std::vector<tutti::float16> out(in.size());
    world.allreduce(in).get();
    world.allreduce(in, out).get();
    world.broadcast(in).get();
    world.alltoall(in, in).get();
    world.reduce_scatter(in, std::span(out).first(world.share_of(in.size()).count)).get();
    report(world, "peak memory beyond two buffers of 1 GiB", peak_mib() - 2 * bytes / mib, "MiB");
}

/// The calls of `getppid` mark the warm operations in a trace of system calls.
void system_calls(const ProcessSet& world) {
    std::vector<float> data(2);
    const auto reduce = [&] { world.allreduce(data).get(); };
    benchmark::time_calls(world, 10'000, reduce);
    ::getppid();
    benchmark::time_calls(world, 1'000'000, reduce);
    ::getppid();
}

void subset(const ProcessSet& world) {
    const ProcessSet pair = world.subset({0, 1});
    for (const std::size_t bytes : {8, 1 << 20}) {
        std::vector<float> data(bytes / sizeof(float));
        const double ratio = benchmark::time_ratio(
            world, bytes > 8 ? 20 : 10'000, [&] { pair.allreduce(data).get(); }, [&] { world.allreduce(data).get(); });
        report(world, "allreduce of " + std::to_string(bytes) + " bytes on a subset", ratio, "x the time on the world");
    }
}

void grouped(const ProcessSet& world) {
    std::vector<std::vector<float>> many(1000, std::vector<float>(256));
    std::vector<float> one(many.size() * 256);
    const double ratio = benchmark::time_ratio(
        world, 20, [&] { world.allreduce_grouped(many).get(); }, [&] { world.allreduce(one).get(); });
    report(world, "grouped allreduce of 1,000 buffers of 1 KiB", ratio, "x the time of one buffer");
}

void many_sets(const ProcessSet& world) {
    std::vector<float> data(256);
    const auto use_a_set = [&] { world.duplicate().allreduce(data).get(); };
    benchmark::time_calls(world, 2000, use_a_set);  // touches all of the shared memory
    const double memory_before = peak_mib();
    const double threads = entries_in("/proc/self/task");
    const double descriptors = entries_in("/proc/self/fd");
    report(world, "making, using and dropping a set", 1e6 * benchmark::time_calls(world, 10'000, use_a_set), "us");
    report(world, "growth over 10,000 sets", peak_mib() - memory_before, "MiB");
    report(world, "", entries_in("/proc/self/task") - threads, "threads");
    report(world, "", entries_in("/proc/self/fd") - descriptors, "descriptors");
}

/// The receiver keeps taking frames out of the transport, for the sake of another tag.
void slow_receiver(const ProcessSet& world) {
    std::vector<char> message(64 << 10);
    std::vector<char> last(1);
    const double before = peak_mib();
    constexpr int messages = 16 << 10;
    if (world.rank() == 0) {
        for (int sent = 0; sent < messages; ++sent) world.send(message, 1).get();
        world.send(last, 1, {.tag = 1}).get();
    } else if (world.rank() == 1) {
        tutti::Future<> end = world.receive(last, 0, {.tag = 1});
        for (int received = 0; received < messages; ++received) {
            if (received % 4096 == 0) std::this_thread::sleep_for(250ms);
            world.receive(message, 0).get();
        }
        end.get();
    }
    report(world, "growth while 1 GiB is sent to a slow receiver", peak_mib() - before, "MiB");
}

}  // namespace

int main(int count, char** arguments) {
    const std::map<std::string, void (*)(const ProcessSet&)> measurements{
        {"memory", memory},   {"system-calls", system_calls}, {"subset", subset},
        {"grouped", grouped}, {"many-sets", many_sets},       {"slow-receiver", slow_receiver}};
    if (count != 2 || !measurements.contains(arguments[1])) {
        std::fputs("name one measurement:\n", stderr);
        for (const auto& [name, measure] : measurements) std::fprintf(stderr, "  %s\n", name.c_str());
        return 2;
    }
    const tutti::Runtime runtime;
    measurements.at(arguments[1])(runtime.world());
}
