#include "cli/bench/sweep.hpp"

#include <algorithm>
#include <array>
#include <chrono>
#include <cstring>
#include <memory>

namespace tutti::detail {

namespace {

/// Page-aligned, so that a result does not depend on where the allocator puts a buffer.
struct alignas(4096) Page {
    std::array<std::byte, 4096> bytes;
};

std::vector<Page> allocate(std::size_t size) { return std::vector<Page>(size / sizeof(Page) + 1); }

/// Calls are timed on zeros, which repeated reduction in place cannot turn into slow subnormal numbers.
Task<double> time_calls(const Sweep& sweep, const Trial& trial) {
    std::memset(trial.in.data(), 0, trial.in.count() * trial.in.element_size());
    for (int call = 0; call < sweep.warm_ups; ++call) co_await sweep.collective.start(trial);
    co_await trial.set.barrier();
    const auto start = std::chrono::steady_clock::now();
    for (int call = 0; call < sweep.iterations; ++call) co_await sweep.collective.start(trial);
    const std::chrono::duration<double, std::micro> elapsed = std::chrono::steady_clock::now() - start;
    co_await trial.set.barrier();  // a rank that began to check would take memory bandwidth from those still timing
    co_return elapsed.count() / sweep.iterations;
}

Task<std::size_t> check_call(const Collective& collective, const Trial& trial, std::uint64_t seed) {
    if (!collective.moves_data) co_return 0;
    const Values expected = collective.prepare(trial, {trial.out.type(), trial.op, trial.set.size(), seed});
    co_await collective.start(trial);
    co_return count_wrong(trial.out, expected);
}

Task<Measurement> measure(const Sweep& sweep, const Trial& trial, std::uint64_t seed) {
    const double microseconds = co_await time_calls(sweep, trial);
    const std::size_t wrong = co_await check_call(sweep.collective, trial, seed);
    std::array totals{microseconds, static_cast<double>(wrong)};
    co_await trial.set.allreduce(totals);
    // This rank's own count stands even if the allreduce of the counts is what is broken.
    co_return {totals[0] / trial.set.size(), std::max<std::uint64_t>(static_cast<std::uint64_t>(totals[1]), wrong)};
}

}  // namespace

Task<> run_sweep(ProcessSet set, const Sweep& sweep, const std::function<void(const Row&)>& report) {
    std::vector<Page> input = allocate(sweep.sizes.back());
    std::vector<Page> output = allocate(sweep.collective.has_out_of_place ? sweep.sizes.back() : 0);
    std::uint64_t seed = 0;
    for (const ElementType type : sweep.types) {
        for (const Op op : sweep.ops) {
            for (const std::size_t size : sweep.sizes) {
                Row row{.count = size / size_of(type), .type = type, .op = op};
                const Buffer in(input.data(), row.count, type);
                if (sweep.collective.has_out_of_place) {
                    const Trial apart{set, in, Buffer(output.data(), row.count, type), op, sweep.root};
                    row.out_of_place = co_await measure(sweep, apart, ++seed);
                }
                const Trial together{set, in, in, op, sweep.root};
                row.in_place = co_await measure(sweep, together, ++seed);
                report(row);
            }
        }
    }
}

}  // namespace tutti::detail
