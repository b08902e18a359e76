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

Buffer part_of(Buffer buffer, std::size_t index, std::size_t count) {
    return {static_cast<std::byte*>(buffer.data()) + index * count * buffer.element_size(), count, buffer.type()};
}

/// Calls `visit` with each of the buffer's parts, and its values.
template <class Visitor>
void for_each_part(Buffer buffer, const Parts& parts, Visitor visit) {
    for (std::size_t index = 0; index < parts.size(); ++index) {
        visit(part_of(buffer, index, buffer.count() / parts.size()), parts[index]);
    }
}

Task<> make_calls(const Collective& collective, const Trial& trial, int calls) {
    for (int call = 0; call < calls; ++call) {
        Future<> first = collective.start(trial);
        if (collective.start_second != nullptr) co_await collective.start_second(trial);
        co_await first;
    }
}

/// Calls are timed on zeros, which repeated reduction in place cannot turn into slow subnormal numbers.
Task<double> time_calls(const Sweep& sweep, const Trial& trial) {
    std::memset(trial.in.data(), 0, trial.in.count() * trial.in.element_size());
    co_await make_calls(sweep.collective, trial, sweep.warm_ups);
    co_await trial.set.barrier();
    const auto start = std::chrono::steady_clock::now();
    co_await make_calls(sweep.collective, trial, sweep.iterations);
    const std::chrono::duration<double, std::micro> elapsed = std::chrono::steady_clock::now() - start;
    co_await trial.set.barrier();  // a rank that began to check would take memory bandwidth from those still timing
    co_return elapsed.count() / sweep.iterations;
}

Task<std::size_t> check_call(const Collective& collective, const Trial& trial, std::uint64_t seed) {
    if (!collective.moves_data) co_return 0;
    const CheckData data{trial.out.type(), trial.op, trial.set.size(), seed};
    const Parts expected = collective.output(trial, data);
    for_each_part(trial.out, expected, poison);
    for_each_part(trial.in, collective.input(trial, data), fill);
    co_await make_calls(collective, trial, 1);
    std::size_t wrong = 0;
    for_each_part(trial.out, expected, [&](Buffer part, const Values& values) { wrong += count_wrong(part, values); });
    co_return wrong;
}

Task<Measurement> measure(const Sweep& sweep, const Trial& trial, std::uint64_t seed) {
    const double microseconds = co_await time_calls(sweep, trial);
    const std::size_t wrong = co_await check_call(sweep.collective, trial, seed);
    std::array totals{microseconds, static_cast<double>(wrong)};
    co_await trial.set.allreduce(totals);
    // This rank's own count stands even if the allreduce of the counts is what is broken.
    co_return {totals[0] / trial.set.size(), std::max<std::uint64_t>(static_cast<std::uint64_t>(totals[1]), wrong)};
}

std::size_t blocks_in(const Collective& collective, const ProcessSet& set) {
    return collective.input_has_blocks || collective.output_has_blocks ? set.size() : 1;
}

Trial make_trial(const Sweep& sweep, const ProcessSet& set, const Row& row, Page* input, Page* output) {
    const std::size_t blocks = blocks_in(sweep.collective, set);
    const auto buffer_in = [&](Page* memory, bool has_blocks) {
        const Buffer whole(memory, row.count * blocks, row.type);
        return has_blocks || blocks == 1 ? whole : part_of(whole, input == output ? set.rank() : 0, row.count);
    };
    return {set, buffer_in(input, sweep.collective.input_has_blocks),
            buffer_in(output, sweep.collective.output_has_blocks), row.op, sweep.root};
}

}  // namespace

Task<> run_sweep(ProcessSet set, const Sweep& sweep, const std::function<void(const Row&)>& report) {
    std::vector<Page> input = allocate(sweep.sizes.back());
    std::vector<Page> output = allocate(sweep.collective.has_out_of_place ? sweep.sizes.back() : 0);
    std::uint64_t seed = 0;
    for (const ElementType type : sweep.types) {
        const std::size_t unit = size_of(type) * blocks_in(sweep.collective, set);
        for (const Op op : sweep.ops) {
            for (const std::size_t size : sweep.sizes) {
                Row row{.size = size / unit * unit, .count = size / unit, .type = type, .op = op};
                if (sweep.collective.has_out_of_place) {
                    const Trial apart = make_trial(sweep, set, row, input.data(), output.data());
                    row.out_of_place = co_await measure(sweep, apart, ++seed);
                }
                if (sweep.collective.has_in_place) {
                    const Trial together = make_trial(sweep, set, row, input.data(), input.data());
                    row.in_place = co_await measure(sweep, together, ++seed);
                }
                report(row);
            }
        }
    }
}

}  // namespace tutti::detail
