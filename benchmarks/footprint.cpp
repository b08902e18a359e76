// What the most burdened rank holds after a first allreduce, and after it has sent 256 KiB to every other.
#include <tutti/tutti.hpp>

#include <cstdio>
#include <filesystem>
#include <vector>

#include "memory.hpp"

namespace {

using benchmark::mebibytes_of;

tutti::Task<> report(tutti::ProcessSet world, const char* moment) {
    const auto listed = std::distance(std::filesystem::directory_iterator("/proc/self/fd"), {});
    std::vector held{static_cast<double>(listed - 1), mebibytes_of("RssAnon:"), mebibytes_of("RssShmem:")};
    co_await world.allreduce(held, {.op = tutti::Op::max});
    if (world.rank() != 0) co_return;
    std::printf("  after %-18s %4.0f open files %7.1f MiB private %6.1f MiB shared\n", moment, held[0], held[1],
                held[2]);
}

tutti::Task<> measure(tutti::ProcessSet world) {
    std::vector<int> number{1};
    co_await world.allreduce(number);
    co_await report(world, "a first allreduce:");
    {
        const std::vector<char> out(static_cast<std::size_t>(world.size()) << 18);
        std::vector<char> in(out.size());
        co_await world.alltoall(out, in);
    }
    co_await world.barrier();
    co_await report(world, "an alltoall:");
}

}  // namespace

int main() { return tutti::run(measure); }
