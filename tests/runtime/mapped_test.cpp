// The allocator, and that neighbours read its memory in place. tests/properties runs every operation on it.
#include <sys/resource.h>
#include <sys/wait.h>

#include <csignal>
#include <numeric>
#include <random>

#include "support/job.hpp"

using namespace tutti;
using namespace tutti::test;

namespace {

/// The kibibytes of heaps that are in memory and mapped with these permissions: "rw-s" for its own, "r--s" for others'.
std::size_t resident_heap(std::string_view permissions) {
    std::ifstream maps("/proc/self/smaps");
    std::size_t total = 0;
    bool counts = false;
    for (std::string line; std::getline(maps, line);) {
        if (line.find("memfd:tutti-heap") != std::string::npos) counts = line.find(permissions) != std::string::npos;
        if (line.starts_with("Rss:") && std::exchange(counts, false)) total += std::stoul(line.substr(4));
    }
    return total;
}

void check_sum_in_place(const Job& job, std::span<int> numbers) {
    std::iota(numbers.begin(), numbers.end(), job.rank + 1);
    job.world.allreduce(numbers).get();
    std::size_t wrong = 0;
    for (int index = 0; index < std::ssize(numbers); ++index)
        wrong += numbers[index] == index * job.size + job.triangle() ? 0 : 1;
    CHECK(wrong == 0);
}

template <class Action>
int status_of_child(Action action) {
    const pid_t child = ::fork();
    if (child == 0) {
        std::signal(SIGSEGV, SIG_DFL);
        const rlimit no_core{};
        ::setrlimit(RLIMIT_CORE, &no_core);
        action();
        ::_exit(0);
    }
    int status = -1;
    ::waitpid(child, &status, 0);
    return status;
}

}  // namespace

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

// Each child begins a heap of its own.
TEST_CASE("the heap keeps clear of a closed standard stream, and of a limit on the address space") {
    static_assert(requires { MappedAllocator<int>() == MappedAllocator<float>(); });
    CHECK(status_of_child([] {
              ::close(STDOUT_FILENO);
              const MappedVector<char> letters(5000, 'a');
              if (::write(STDOUT_FILENO, "b", 1) == 1 || letters[0] != 'a' || resident_heap("rw-s") == 0) ::_exit(1);
          }) == 0);
    CHECK(status_of_child([] {
              const rlimit vast{rlim_t{1} << 50, rlim_t{1} << 50};
              ::setrlimit(RLIMIT_AS, &vast);
              const MappedVector<char> letters(5000, 'a');
              if (resident_heap("rw-s") > 0) ::_exit(1);
          }) == 0);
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

TEST_CASE("a forked child can neither change nor free its parent's mapped memory") {
    MappedVector<int> numbers(100'000, 7);
    const int writer = status_of_child([&] { static_cast<volatile int&>(numbers[5]) = 8; });
    CHECK((WIFSIGNALED(writer) && WTERMSIG(writer) == SIGSEGV));
    CHECK(status_of_child([&] {
              numbers = MappedVector<int>();
              const MappedVector<int> own(100'000, 9);
          }) == 0);
    CHECK(std::ranges::count(numbers, 7) == std::ssize(numbers));
}
