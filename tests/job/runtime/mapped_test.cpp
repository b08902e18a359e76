// The allocator, and that neighbours read its memory in place. tests/job/properties runs every operation on it.
#include <sys/resource.h>

#include <numeric>
#include <random>

#include "job/runtime/resident_heap.hpp"
#include "support/job.hpp"

using namespace tutti;
using namespace tutti::test;

namespace {

void check_sum_in_place(const Job& job, std::span<int> numbers) {
    std::iota(numbers.begin(), numbers.end(), job.rank + 1);
    job.world.allreduce(numbers).get();
    std::size_t wrong = 0;
    for (int index = 0; index < std::ssize(numbers); ++index)
        wrong += numbers[index] == index * job.size + job.triangle() ? 0 : 1;
    CHECK(wrong == 0);
}

/// The rank `first` finishes its part of `operation` before any other calls it.
template <class Operation>
void run_ahead(const Job& job, int first, Operation operation) {
    const std::span<int> nothing;
    if (job.rank != first) job.world.receive(nothing, first, {.tag = 1}).get();
    operation().get();
    for (int other = 0; job.rank == first && other < job.size; ++other) {
        if (other != first) job.world.send(nothing, other, {.tag = 1}).get();
    }
    job.world.barrier().get();
}

}  // namespace

TEST_CASE_TEMPLATE("a sender need not wait for its receivers, on either kind of memory", Vector, std::vector<int>,
                   MappedVector<int>) {
    const Job job;
    const ProcessSet& world = job.world;
    const int last = job.size - 1;
    for (const std::size_t count : {4 << 10, 12 << 10, 64 << 10}) {
        Vector own(count, job.rank + 1);
        Vector other(count);
        Vector all(count * job.size, 9);
        run_ahead(job, 0, [&] {
            return job.rank == 0 ? world.send(own, 1) : job.rank == 1 ? world.receive(other, 0) : offload([] {});
        });
        if (job.rank == 1) CHECK(other == Vector(count, 1));
        if (count > 12 << 10) continue;  // the algorithms for more may need all members
        run_ahead(job, last, [&] { return world.reduce(own, other); });
        if (job.rank == 0) CHECK(other == Vector(count, job.triangle()));
        run_ahead(job, 0, [&] { return world.scatter(all, other); });
        CHECK(other == Vector(count, 9));
        run_ahead(job, last, [&] { return world.gather(own, all); });
        if (job.rank == 0) CHECK(all.back() == job.size);
        run_ahead(job, 0, [&] { return world.broadcast(own); });
        CHECK(own == Vector(count, 1));
    }
}

TEST_CASE("ranks may each send from mapped memory before they receive") {
    const Job job;
    const MappedVector<int> out(4 << 10, job.rank);
    MappedVector<int> in(out.size());
    const int left = (job.rank + job.size - 1) % job.size;
    job.world.send(out, (job.rank + 1) % job.size).get();
    job.world.receive(in, left).get();
    CHECK(in == MappedVector<int>(out.size(), left));
}

TEST_CASE("a large message or broadcast is read in place") {
    constexpr std::size_t count = 3 << 20;
    for (const bool is_message : {true, false}) {
        const Job job;
        MappedVector<int> numbers(count, job.rank + 1);
        if (!is_message) job.world.broadcast(numbers).get();
        if (is_message && job.rank == 0) job.world.send(numbers, 1).get();
        if (is_message && job.rank == 1) job.world.receive(numbers, 0).get();
        if (job.rank == 1) CHECK(resident_heap("r--s") >= count * sizeof(int) / 1024 / 2);
        if (job.rank == 1) CHECK(numbers.back() == 1);
        job.world.barrier().get();
    }
}

TEST_CASE("neighbours read mapped buffers in place, though these are older than the job or lie in a later region") {
    MappedVector<int> early(300'001);
    for (int generation = 0; generation < 2; ++generation) {
        const Job job;
        CHECK(resident_heap("r--s") == 0);
        check_sum_in_place(job, early);
        CHECK((resident_heap("r--s") >= 100) == (job.world.local_size() > 1));

        constexpr std::size_t beyond_the_first_region = 20 << 20;
        int* const late = MappedAllocator<int>().allocate(beyond_the_first_region);
        check_sum_in_place(job, {late + beyond_the_first_region - 300'000, 300'000});
        MappedAllocator<int>().deallocate(late, beyond_the_first_region);
    }
    CHECK(early.front() > 0);
}

TEST_CASE("mapped buffers arrive at a rank that has no descriptor left to take them with") {
    const Job job;
    MappedVector<int> numbers(300'001);
    std::vector<int> ordinary(numbers.size());
    check_sum_in_place(job, ordinary);  // makes the connections
    rlimit usual{};
    ::getrlimit(RLIMIT_NOFILE, &usual);
    const rlimit none{job.rank == 0 && job.world.host_count() == 1 ? 3 : usual.rlim_cur, usual.rlim_max};
    ::setrlimit(RLIMIT_NOFILE, &none);
    job.world.barrier().get();
    for (int turn = 0; turn < 2; ++turn) check_sum_in_place(job, numbers);
    ::setrlimit(RLIMIT_NOFILE, &usual);
    if (none.rlim_cur == 3) CHECK(resident_heap("r--s") == 0);

    job.world.barrier().get();
    for (int turn = 0; turn < 3; ++turn) check_sum_in_place(job, numbers);
    CHECK((resident_heap("r--s") > 0) == (job.world.local_size() > 1));
    job.world.barrier().get();  // the regions of a rank that leaves are unmapped
}

TEST_CASE("mapped allocations are aligned and apart, and their pages go back to the system") {
    std::minstd_rand random(1);  // NOLINT(bugprone-random-generator-seed): a run can be repeated
    std::vector<MappedVector<unsigned char>> held(40);
    for (int turn = 0; turn < 400; ++turn) {
        const std::size_t index = random() % held.size();
        const auto mark = static_cast<unsigned char>(index + 1);
        REQUIRE(std::ranges::count(held[index], mark) == std::ssize(held[index]));
        held[index] = MappedVector<unsigned char>(1 + random() % (std::size_t{1} << random() % 16), mark);
        REQUIRE(reinterpret_cast<std::uintptr_t>(held[index].data()) % 128 == 0);
    }

    constexpr std::size_t large = 80 << 20;
    char* const bytes = MappedAllocator<char>().allocate(large);
    for (std::size_t at = 0; at < large; at += 64 << 10) bytes[at] = 1;
    const std::size_t while_held = resident_heap("rw-s");
    MappedAllocator<char>().deallocate(bytes, large);
    CHECK(resident_heap("rw-s") + large / (64 << 10) * 4 <= while_held);
    for (std::size_t index = 0; index < held.size(); ++index)
        CHECK(std::ranges::count(held[index], index + 1) == std::ssize(held[index]));

    CHECK_THROWS_AS((void)MappedAllocator<char>().allocate(std::size_t{1} << 46), std::bad_alloc);
    CHECK_THROWS_AS((void)MappedAllocator<double>().allocate(SIZE_MAX / 4), std::bad_alloc);
}
