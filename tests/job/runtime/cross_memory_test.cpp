// Large blocks of an allgather or an alltoall go by cross-memory attach within a host, where the system allows it.
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <sys/uio.h>
#include <unistd.h>

#include <array>
#include <atomic>
#include <cerrno>
#include <cstdlib>
#include <numeric>
#include <span>
#include <thread>
#include <vector>

#include "support/job.hpp"

using namespace tutti;
using namespace tutti::test;

namespace {

std::atomic<long> bytes_read_across = 0;
std::atomic<long> reads_refused = 0;

/// Whether this rank can read the memory of the next rank on its host. All ranks call it.
bool may_read_neighbour(const Job& job) {
    struct Target {
        pid_t process;
        std::uintptr_t address;
    };
    int word = 0;
    const ProcessSet host = job.world.host_set();
    const auto targets = host.allgather_value(Target{::getpid(), reinterpret_cast<std::uintptr_t>(&word)}).get();
    const Target next = targets[(host.rank() + 1) % host.size()];
    const iovec to{&word, sizeof word};
    const iovec from{reinterpret_cast<void*>(next.address), sizeof word};  // NOLINT(performance-no-int-to-ptr)
    return ::syscall(SYS_process_vm_readv, next.process, &to, 1UL, &from, 1UL, 0UL) == sizeof word;
}

/// As many containers do. It holds for this thread and for those that it starts.
void forbid_reading_other_processes() {
    std::array<sock_filter, 4> rules{{
        BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(seccomp_data, nr)),
        BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SYS_process_vm_readv, 0, 1),
        BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ERRNO | EPERM),
        BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW),
    }};
    const sock_fprog program{rules.size(), rules.data()};
    REQUIRE(::prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) == 0);
    REQUIRE(::prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &program) == 0);
}

void check_large_blocks(const Job& job) {
    for (const int block : {40'000, 700'001}) {
        std::vector<int> expected(static_cast<std::size_t>(block) * job.size);
        std::iota(expected.begin(), expected.end(), block);
        std::vector<int> gathered(expected.size());
        job.world.allgather(std::span(expected).subspan(static_cast<std::size_t>(block) * job.rank, block), gathered)
            .get();
        CHECK(gathered == expected);
        job.world.alltoall(gathered, gathered).get();
        job.world.alltoall(gathered, gathered).get();
        CHECK(gathered == expected);
    }
}

}  // namespace

// It takes the place of the C library's function in the whole process, and counts what the kernel does for tutti.
// NOLINTNEXTLINE(readability-inconsistent-declaration-parameter-name)
extern "C" [[gnu::visibility("default")]] ssize_t process_vm_readv(pid_t process, const iovec* to,
                                                                   unsigned long to_count, const iovec* from,
                                                                   unsigned long from_count,
                                                                   unsigned long flags) noexcept {
    const long bytes = ::syscall(SYS_process_vm_readv, process, to, to_count, from, from_count, flags);
    if (bytes < 0) ++reads_refused;
    if (bytes > 0) bytes_read_across += bytes;
    return bytes;
}

// A new job has not yet measured its ring buffers, so timing has no say in how its first large blocks travel.
TEST_CASE("a large block is read straight from a neighbour's memory") {
    const Job job;
    const bool has_neighbours = job.world.host_count() < job.size;
    const bool is_allowed = job.world.all(may_read_neighbour(job)).get();
    SKIP_IF(!has_neighbours || !is_allowed);

    constexpr long block_bytes = 256 << 10;
    const std::vector<char> own(block_bytes, static_cast<char>(job.rank));
    std::vector<char> gathered(own.size() * job.size);
    bytes_read_across = 0;
    job.world.allgather(own, gathered).get();
    CHECK(bytes_read_across >= (job.world.local_size() - 1) * block_bytes);
    for (int rank = 0; rank < job.size; ++rank) CHECK(gathered[(rank + 1) * block_bytes - 1] == rank);
    check_large_blocks(job);
}

TEST_CASE("large blocks arrive in frames where a rank may not read its neighbours' memory") {
    std::jthread([] {
        const bool is_forbidden = std::stoi(std::getenv("TUTTI_RANK")) % 2 == 0;
        if (is_forbidden) forbid_reading_other_processes();
        reads_refused = 0;
        const Job job;
        check_large_blocks(job);
        if (is_forbidden && job.world.local_size() > 1) CHECK(reads_refused > 0);
    }).join();
}
