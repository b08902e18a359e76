// A program of its own, since it replaces the allocation functions.
#include <array>
#include <cstdlib>
#include <new>
#include <utility>
#include <vector>

#include "support/job.hpp"

namespace {
constinit thread_local std::size_t allocations = 0;
constinit thread_local bool refuses_next_block = false;

void* counted(void* memory) {
    ++allocations;
    if (memory == nullptr) throw std::bad_alloc();
    return memory;
}
}  // namespace

void* operator new(std::size_t size) { return counted(std::malloc(size)); }
void* operator new(std::size_t size, std::align_val_t alignment) {
    if (std::exchange(refuses_next_block, false)) return counted(nullptr);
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

TEST_CASE("a repeated call that finds no scratch memory harms no other set") {
    const Job job;
    SKIP_IF(job.size < 3);  // a pair needs none
    const ProcessSet set = job.world.duplicate();
    std::vector<std::int8_t> data(256);  // their sums are wider, and need scratch memory
    for (int call = 0; call < 5; ++call) set.allreduce(data, {.op = Op::average}).get();

    // Messages that wait for their receives take the blocks that the calls have left idle.
    std::vector<char> message(32 << 10);
    const auto for_each_message = [&](auto call) {
        for (std::size_t index = 0; index < 36; ++index) call(std::span(message).first(std::size_t{128} << index % 9));
    };
    const int self = job.world.rank();
    for_each_message([&](std::span<char> part) { job.world.send(part, self, {.tag = 1}).get(); });
    job.world.send_value(0, self).get();
    job.world.receive_value<int>(self).get();

    refuses_next_block = true;
    Future<> repeated = set.allreduce(data, {.op = Op::average});
    const bool was_refused = !std::exchange(refuses_next_block, false);
    repeated.get();  // the second attempt has found memory
    CHECK(job.world.any(was_refused).get());
    for_each_message([&](std::span<char> part) { job.world.receive(part, self, {.tag = 1}).get(); });
}
