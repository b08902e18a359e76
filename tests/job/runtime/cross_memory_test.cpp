// Large blocks of an allgather or an alltoall are copied straight out of a neighbour's memory, where that is allowed.
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <array>
#include <cerrno>
#include <numeric>

#include "support/job.hpp"

using namespace tutti;
using namespace tutti::test;

namespace {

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

void check_large_blocks() {
    const Job job;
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

TEST_CASE("large blocks arrive whether or not a rank may read its neighbours' memory") {
    check_large_blocks();
    std::jthread([] {
        const char* const rank = std::getenv("TUTTI_RANK");
        if (std::stoi(rank) % 2 == 0) forbid_reading_other_processes();
        check_large_blocks();
    }).join();
}
