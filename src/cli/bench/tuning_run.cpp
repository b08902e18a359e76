#include "cli/bench/tuning_run.hpp"

#include <algorithm>
#include <chrono>
#include <map>
#include <optional>

#include "api/cli_hooks.hpp"

namespace tutti::detail {

namespace {

using Stopwatch = std::chrono::steady_clock;

double seconds_since(Stopwatch::time_point start) {
    return std::chrono::duration<double>(Stopwatch::now() - start).count();
}

/// Whatever it decides on is agreed among the members first, so they all make the same calls.
class TuningRun {
public:
    TuningRun(const ProcessSet& set, const std::vector<SizeSeries>& all_series, double seconds)
        : set_(set), limit_(seconds) {
        constexpr double longest_turn = 0.004;
        constexpr int usual_turns = 40;  // in a comparison
        std::size_t comparisons = 0;
        for (const SizeSeries& series : all_series) comparisons += series.sweep.sizes.size();
        turn_ = std::min(longest_turn, seconds / 2 / static_cast<double>(comparisons * usual_turns));
        for (const Algorithm& algorithm : algorithms()) {
            if (!sets_.contains(algorithm.name))
                sets_.emplace(algorithm.name, cli_hooks::duplicate_using(set_, algorithm.name));
        }
    }

    /// Compares the algorithms at that size of the series' sweep, if there is time.
    Task<> compare_at(SizeSeries& series, std::size_t size) {
        const Sweep& sweep = series.sweep;
        const ElementType type = sweep.types.front();
        const std::size_t count = size / blocks_in(sweep.collective, set_) / size_of(type);
        const std::size_t bytes = count * size_of(type);
        const Comparison* const last = series.comparisons.empty() ? nullptr : &series.comparisons.back();
        if (sweep.collective.moves_data && bytes == (last != nullptr ? last->bytes() : 0)) co_return;

        std::optional<Comparison> comparison = choose_candidates(series.collective, bytes, last);
        if (comparison) {
            const Trial trial = trial_for(sweep, {size, count, type, sweep.ops.front()});
            co_await run_rounds(*comparison, sweep.collective, trial);
        }
        series.is_cut_short = !comparison || !comparison->is_decided();
        if (!series.is_cut_short) series.comparisons.push_back(std::move(*comparison));
    }

private:
    double time_left() const { return limit_ - elapsed_; }

    /// Leaves out those that were far behind at the `last` size and would cost much of the time that is left. Empty if
    /// the time is too short even for the others.
    std::optional<Comparison> choose_candidates(Collective collective, std::size_t bytes,
                                                const Comparison* last) const {
        constexpr int turns_to_lose = Comparison::most_losses + 2;  // one warms up
        constexpr double far_behind = 0.5;
        constexpr double costly_share = 0.02;
        const Algorithm& built_in = select_algorithm(collective, cli_hooks::topology_of(set_), bytes);
        const double call =
            last != nullptr ? last->seconds() * static_cast<double>(bytes) / static_cast<double>(last->bytes()) : 0;
        double need = call * (Comparison::least_rounds + 1);
        std::vector<const Algorithm*> alternatives;
        for (const Algorithm& algorithm : algorithms()) {
            if (algorithm.collective != collective || &algorithm == &built_in) continue;
            const double gain = last != nullptr ? last->gain_of(algorithm) : 1;
            if (gain == 0) continue;
            const double cost = call / gain * turns_to_lose;
            if (gain < far_behind && cost > costly_share * time_left()) continue;
            alternatives.push_back(&algorithm);
            need += cost;
        }
        if (need >= time_left()) return std::nullopt;
        return Comparison(bytes, built_in, alternatives);
    }

    /// An allreduce is timed in place, as training calls it. The data is zeros, which no reduction changes.
    Trial trial_for(const Sweep& sweep, const Row& row) {
        const std::size_t pages = pages_for(row.size);
        if (memory_.size() < 2 * pages) {
            memory_ = std::vector<Page>();
            memory_.resize(2 * pages);
        }
        auto* const input = reinterpret_cast<std::byte*>(memory_.data());
        const bool is_in_place = !sweep.collective.has_out_of_place || sweep.collective.name == "allreduce";
        return make_trial(sweep, set_, row, input, is_in_place ? input : input + pages * sizeof(Page));
    }

    Task<> run_rounds(Comparison& comparison, const BenchCollective& collective, const Trial& trial) {
        std::vector<const Algorithm*> candidates = comparison.candidates();
        if (candidates.empty()) candidates = {&comparison.built_in()};  // its time is needed for the next size
        co_await run_round(collective, trial, candidates, 1, 0);  // builds the schedules, and makes the connections
        const int calls = co_await calls_for_a_turn(collective, trial, comparison.built_in());
        for (std::size_t round = 0; !candidates.empty() && time_left() > 0; ++round) {
            const std::vector<double> seconds = co_await run_round(collective, trial, candidates, calls, round);
            comparison.add_round(seconds);
            candidates = comparison.candidates();
        }
    }

    Task<int> calls_for_a_turn(const BenchCollective& collective, const Trial& trial, const Algorithm& algorithm) {
        constexpr int growth = 4;
        const std::vector alone{&algorithm};
        for (int calls = 1;; calls *= growth) {
            const std::vector<double> seconds = co_await run_round(collective, trial, alone, calls, 0);
            if (seconds.front() * calls * growth >= turn_)
                co_return std::max(static_cast<int>(turn_ / seconds.front()), calls);
        }
    }

    /// The seconds that a call takes each candidate, on the slowest member. Each round starts with another candidate.
    Task<std::vector<double>> run_round(const BenchCollective& collective, const Trial& model,
                                        const std::vector<const Algorithm*>& candidates, int calls, std::size_t round) {
        Trial trial = model;
        std::vector<double> seconds(candidates.size());
        for (std::size_t turn = 0; turn < candidates.size(); ++turn) {
            const std::size_t index = (turn + round) % candidates.size();
            trial.set = sets_.at(candidates[index]->name);
            co_await set_.barrier();
            const Stopwatch::time_point start = Stopwatch::now();
            co_await make_calls(collective, trial, calls);
            seconds[index] = seconds_since(start) / calls;
        }
        seconds.push_back(seconds_since(start_));
        co_await set_.allreduce(seconds, {.op = Op::max});
        elapsed_ = seconds.back();
        seconds.pop_back();
        co_return seconds;
    }

    ProcessSet set_;
    std::map<std::string_view, ProcessSet> sets_;  // by the algorithm that they use
    std::vector<Page> memory_;
    Stopwatch::time_point start_ = Stopwatch::now();
    double limit_;
    double elapsed_ = 0;
    double turn_ = 0;
};

}  // namespace

Task<> compare_algorithms(ProcessSet set, std::vector<SizeSeries>& all_series, double seconds) {
    TuningRun tuning_run(set, all_series, seconds);
    std::size_t steps = 0;
    for (const SizeSeries& series : all_series) steps = std::max(steps, series.sweep.sizes.size());
    for (std::size_t step = 0; step < steps; ++step) {
        for (SizeSeries& series : all_series) {
            if (series.is_cut_short || step >= series.sweep.sizes.size()) continue;
            co_await tuning_run.compare_at(series, series.sweep.sizes[step]);
        }
    }
}

}  // namespace tutti::detail
