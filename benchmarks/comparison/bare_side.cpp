// What the machine allows an allreduce of two processes with no runtime and no checks. It takes float32, out of place,
// in even counts, three ways:
//   staged: ordinary buffers, passed through a ring of shared slots.
//   pulled: ordinary buffers; each sums one half, reading the other's memory with process_vm_readv.
//   mapped: buffers that both processes have mapped; each sums one half, then copies the other half.
#include <sched.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/uio.h>
#include <sys/wait.h>
#include <unistd.h>

#include <atomic>
#include <csignal>
#include <cstring>

#include "sweep.hpp"

namespace comparison {
namespace {

constexpr std::size_t slot_floats = (64 << 10) / sizeof(float);
constexpr std::size_t most_floats = (128 << 20) / sizeof(float);

struct alignas(128) Slot {
    std::atomic<std::uint64_t> turn;  ///< Shares a cache line with the first floats.
    std::array<float, slot_floats> data;
};

struct Shared {
    std::array<Slot, 64> slots;
    alignas(4096) std::array<float, most_floats> input;
    alignas(4096) std::array<float, most_floats> output;
};

void add(float* out, const float* left, const float* right, std::size_t count) {
    for (std::size_t index = 0; index < count; ++index) out[index] = left[index] + right[index];
}

struct BareSide {
    Place place;
    Shared& mine;
    Shared& theirs;
    pid_t peer;
    void (BareSide::*way)(float*, float*, std::size_t) = nullptr;
    std::uint64_t turn = 0;

    /// Publishes `count` floats and returns the other side's.
    const float* exchange(const float* data, std::size_t count) {
        ++turn;
        Slot& out = mine.slots[turn % mine.slots.size()];
        if (count > 0) std::memcpy(out.data.data(), data, count * sizeof(float));
        out.turn.store(turn, std::memory_order_release);
        const Slot& in = theirs.slots[turn % theirs.slots.size()];
        while (in.turn.load(std::memory_order_acquire) != turn) continue;
        return in.data.data();
    }

    void barrier() { exchange(nullptr, 0); }

    void pull(float* to, float* from, std::size_t count) const {
        const iovec local{to, count * sizeof(float)};
        const iovec remote{from, count * sizeof(float)};
        if (process_vm_readv(peer, &local, 1, &remote, 1, 0) != static_cast<ssize_t>(local.iov_len)) {
            fail("this system does not let a process read another's memory");
        }
    }

    void staged(float* in, float* out, std::size_t count) {
        for (std::size_t at = 0; at < count; at += slot_floats) {
            const std::size_t length = std::min(slot_floats, count - at);
            add(out + at, in + at, exchange(in + at, length), length);
        }
    }

    /// The buffers were allocated before the fork, so both processes hold them at the same addresses.
    void pulled(float* in, float* out, std::size_t count) {
        const std::size_t half = count / 2;
        const std::size_t own = place.rank * half;
        barrier();
        for (std::size_t at = own; at < own + half; at += slot_floats) {
            const std::size_t length = std::min(slot_floats, own + half - at);
            pull(out + at, in + at, length);
            add(out + at, out + at, in + at, length);
        }
        barrier();
        pull(out + half - own, out + half - own, half);
        barrier();
    }

    void mapped(float* in, float* out, std::size_t count) {
        const std::size_t half = count / 2;
        const std::size_t own = place.rank * half;
        barrier();
        add(out + own, in + own, &theirs.input[own], half);
        barrier();
        std::memcpy(out + half - own, &theirs.output[half - own], half * sizeof(float));
        barrier();
    }

    void repeat(const Trial<float>& trial, std::size_t calls) {
        repeat_blocking(trial, calls, [&] { (this->*way)(trial.in.data(), trial.out.data(), trial.in.size()); });
    }
};

void bind_to(int cpu) {
    cpu_set_t cpus;
    CPU_ZERO(&cpus);
    CPU_SET(cpu, &cpus);
    sched_setaffinity(0, sizeof cpus, &cpus);
}

}  // namespace
}  // namespace comparison

int main(int count, char** words) {
    using namespace comparison;
    const Settings settings(Arguments(count, words));
    void* const memory = mmap(nullptr, 2 * sizeof(Shared), PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    if (memory == MAP_FAILED) fail("cannot map the shared memory");
    auto* const shared = static_cast<Shared*>(memory);
    std::vector<float> input(most_floats);
    std::vector<float> output(most_floats);

    const pid_t parent = getpid();
    const pid_t child = fork();
    if (child < 0) fail("cannot start the second process");
    const int rank = child == 0 ? 1 : 0;
    if (rank == 1) prctl(PR_SET_PDEATHSIG, SIGKILL);  // or it would spin for ever after a failure of rank 0
    bind_to(rank);
    BareSide side{{rank, 2}, shared[rank], shared[1 - rank], rank == 0 ? child : parent};

    for (const std::size_t bytes : settings.sizes) {
        const std::size_t floats = bytes / sizeof(float);
        if (floats > most_floats || floats % 2 != 0) fail("a size must be a multiple of 8 bytes, up to 128 MiB");
        const auto measure_way = [&](const char* name, auto way, float* in, float* out) {
            side.way = way;
            std::fill_n(out, floats, 0.0F);
            measure<float>(name, settings, side, {in, floats}, {out, floats});
            side.barrier();
        };
        measure_way("staged", &BareSide::staged, input.data(), output.data());
        measure_way("pulled", &BareSide::pulled, input.data(), output.data());
        measure_way("mapped", &BareSide::mapped, side.mine.input.data(), side.mine.output.data());
    }
    int status = 0;
    if (rank == 0) wait(&status);
    return status == 0 ? 0 : 1;
}
