// A program of its own, since it replaces the allocation functions.
#include <array>
#include <cstdlib>
#include <new>

#include "support/job.hpp"

namespace {
constinit thread_local std::size_t allocations = 0;

void* counted(void* memory) {
    ++allocations;
    if (memory == nullptr) throw std::bad_alloc();
    return memory;
}
}  // namespace

void* operator new(std::size_t size) { return counted(std::malloc(size)); }
void* operator new(std::size_t size, std::align_val_t alignment) {
    const auto unit = static_cast<std::size_t>(alignment);
    return counted(std::aligned_alloc(unit, (size + unit - 1) / unit * unit));
}
void operator delete(void* memory) noexcept { std::free(memory); }
void operator delete(void* memory, std::size_t /*size*/) noexcept { std::free(memory); }
void operator delete(void* memory, std::align_val_t /*alignment*/) noexcept { std::free(memory); }
void operator delete(void* memory, std::size_t /*size*/, std::align_val_t /*alignment*/) noexcept { std::free(memory); }

using namespace tutti;
using namespace tutti::test;

namespace {

/// The fewest allocations in any of ten runs of 500 calls. A run that stalls may ask the coordinator, which allocates.
Task<std::size_t> fewest_allocations(ProcessSet world, bool blocking) {
    std::array<float, 64> in{};
    std::array<float, 64> out{};
    std::array<float, 2> other{};
    std::size_t fewest = SIZE_MAX;
    for (int run = 0; run < 10; ++run) {
        const std::size_t before = allocations;
        for (int call = 0; call < 250; ++call) {
            Future<> first = world.allreduce(in, out);
            Future<> second = world.allreduce(other, {.name = "a name too long for a short string"});
            if (blocking) {
                first.get();
                second.get();
            } else {
                co_await first;
                co_await second;
            }
        }
        fewest = std::min(fewest, allocations - before);
    }
    co_return fewest;
}

}  // namespace

TEST_CASE("a warm small allreduce allocates nothing") {
    const std::size_t at_start = allocations;
    Job job;
    CHECK(allocations > at_start);  // the library's allocations are the ones counted
    CHECK(job.runtime.run(fewest_allocations(job.world, false)) == 0);
    CHECK(job.runtime.run(fewest_allocations(job.world, true)) == 0);
}
