#include "cli/bench/sweep.hpp"

#include <algorithm>
#include <array>
#include <chrono>
#include <cstring>
#include <memory>

namespace tutti::detail {

namespace {

/// The input's, and then the output's.
std::size_t pages_in(const Sweep& sweep) {
    return pages_for(sweep.sizes.back()) * (sweep.collective.has_out_of_place ? 2 : 1);
}

/// Calls `visit` with each of the buffer's parts, and its values.
template <class Visitor>
void for_each_part(Buffer buffer, const Parts& parts, Visitor visit) {
    for (std::size_t index = 0; index < parts.size(); ++index) {
        visit(part_of(buffer, index, buffer.count() / parts.size()), parts[index]);
    }
}

/// One of those that make a trial's calls.
struct Implementation {
    const Sweep& sweep;
    const Trial& trial;
    GpuRunner* runner;  ///< Null on the CPU.
    Pace pace;
    bool is_bare = false;

    Task<> call(int calls) const {
        if (runner == nullptr) {
            co_await make_calls(sweep.collective, trial, calls);
        } else if (is_bare) {
            runner->call_bare(sweep.collective, trial, pace, calls);
        } else {
            co_await runner->call_tutti(sweep.collective, trial, pace, calls);
        }
    }
};

/// Calls are timed on zeros, which repeated reduction in place cannot turn into slow subnormal numbers.
void clear_input(const Implementation& implementation) {
    std::memset(implementation.trial.in.data(), 0, bytes_of(implementation.trial.in));
    if (implementation.runner != nullptr) implementation.runner->upload(implementation.trial.in);
}

Task<double> time_calls(const Implementation& implementation) {
    const Sweep& sweep = implementation.sweep;
    const ProcessSet& set = implementation.trial.set;
    co_await implementation.call(sweep.warm_ups);
    co_await set.barrier();
    const auto start = std::chrono::steady_clock::now();
    co_await implementation.call(sweep.iterations);
    const std::chrono::duration<double, std::micro> elapsed = std::chrono::steady_clock::now() - start;
    co_await set.barrier();  // a rank that began to check would take memory bandwidth from those still timing
    co_return elapsed.count() / sweep.iterations;
}

Task<std::size_t> check_call(const Implementation& implementation, std::uint64_t seed) {
    const BenchCollective& collective = implementation.sweep.collective;
    const Trial& trial = implementation.trial;
    GpuRunner* const runner = implementation.runner;
    if (!collective.moves_data) co_return 0;
    const CheckData data{trial.out.type(), trial.op, trial.set.size(), seed};
    const Parts expected = collective.output(trial, data);
    for_each_part(trial.out, expected, poison);
    for_each_part(trial.in, collective.input(trial, data), fill);
    if (runner != nullptr) {
        runner->upload(trial.out);
        runner->upload(trial.in);
    }
    co_await implementation.call(1);
    if (runner != nullptr) runner->download(trial.out);
    const double tolerance = runner != nullptr && collective.reduces ? data.tolerance_on_gpu() : 0;
    std::size_t wrong = 0;
    for_each_part(trial.out, expected,
                  [&](Buffer part, const Values& values) { wrong += count_wrong(part, values, tolerance); });
    co_return wrong;
}

/// Checks a call, and combines the ranks' results.
Task<Score> conclude(const Implementation& implementation, double microseconds, std::uint64_t seed) {
    const ProcessSet& set = implementation.trial.set;
    const std::size_t wrong = co_await check_call(implementation, seed);
    std::array totals{microseconds, static_cast<double>(wrong)};
    co_await set.allreduce(totals);
    // This rank's own count stands even if the allreduce of the counts is what is broken.
    co_return {totals[0] / set.size(), std::max<std::uint64_t>(static_cast<std::uint64_t>(totals[1]), wrong)};
}

Task<Measurement> measure(const Sweep& sweep, const Trial& trial, GpuRunner* runner, Pace pace, std::uint64_t seed) {
    const bool has_bare = runner != nullptr && trial.out.count() > 0 && !sweep.collective.bare(trial).empty();
    const Implementation own{sweep, trial, runner, pace};
    const Implementation bare{sweep, trial, runner, pace, true};
    const int turns = runner != nullptr ? turns_on_gpu : 1;
    double own_time = 0;
    double bare_time = 0;
    clear_input(own);
    for (int turn = 0; turn < turns;
         ++turn) {  // each goes first as often as the other, so that a drift favours neither
        if (has_bare && turn % 2 == 1) bare_time += co_await time_calls(bare);
        own_time += co_await time_calls(own);
        if (has_bare && turn % 2 == 0) bare_time += co_await time_calls(bare);
    }
    Measurement measurement;
    measurement.own = co_await conclude(own, own_time / turns, seed);
    if (has_bare) measurement.bare = co_await conclude(bare, bare_time / turns, seed);
    co_return measurement;
}

/// In the order of the report, and not measured yet.
std::vector<Row> plan_rows(const Sweep& sweep, const ProcessSet& set) {
    std::vector paces{Pace::awaited};
    if (sweep.on_gpu && sweep.collective.moves_data) paces.push_back(Pace::queued);
    std::vector<Row> rows;
    for (const ElementType type : sweep.types) {
        const std::size_t unit = size_of(type) * blocks_in(sweep.collective, set);
        for (const Op op : sweep.ops) {
            for (const Pace pace : paces) {
                for (const std::size_t size : sweep.sizes)
                    rows.push_back({size / unit * unit, size / unit, type, op, pace});
            }
        }
    }
    return rows;
}

}  // namespace

std::size_t blocks_in(const BenchCollective& collective, const ProcessSet& set) {
    return collective.input_has_blocks || collective.output_has_blocks ? set.size() : 1;
}

Trial make_trial(const Sweep& sweep, const ProcessSet& set, const Row& row, std::byte* input, std::byte* output) {
    const std::size_t blocks = blocks_in(sweep.collective, set);
    const auto buffer_in = [&](void* memory, bool has_blocks) {
        const Buffer whole(memory, row.count * blocks, row.type);
        return has_blocks || blocks == 1 ? whole : part_of(whole, input == output ? set.rank() : 0, row.count);
    };
    return {set, buffer_in(input, sweep.collective.input_has_blocks),
            buffer_in(output, sweep.collective.output_has_blocks), row.op, sweep.root};
}

std::unique_ptr<GpuRunner> make_gpu_runner(const ProcessSet& set, const Sweep& sweep) {
    return sweep.on_gpu ? std::make_unique<GpuRunner>(set, pages_in(sweep) * sizeof(Page)) : nullptr;
}

Task<> run_sweep(ProcessSet set, const Sweep& sweep, GpuRunner* runner, const std::function<void(const Row&)>& report) {
    std::vector<Page> pages(runner != nullptr ? 0 : pages_in(sweep));
    std::byte* const input = runner != nullptr ? runner->host_memory() : reinterpret_cast<std::byte*>(pages.data());
    std::byte* const output = input + pages_for(sweep.sizes.back()) * sizeof(Page);
    std::uint64_t seed = 0;
    for (Row& row : plan_rows(sweep, set)) {
        if (sweep.collective.has_out_of_place) {
            const Trial apart = make_trial(sweep, set, row, input, output);
            row.out_of_place = co_await measure(sweep, apart, runner, row.pace, ++seed);
        }
        if (sweep.collective.has_in_place) {
            const Trial together = make_trial(sweep, set, row, input, input);
            row.in_place = co_await measure(sweep, together, runner, row.pace, ++seed);
        }
        report(row);
    }
}

}  // namespace tutti::detail
