#include "cli/bench/tournament.hpp"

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
class Tournament {
public:
    Tournament(const ProcessSet& set, const std::vector<Ladder>& ladders, double seconds) : set_(set), limit_(seconds) {
        constexpr double longest_turn = 0.004;
        constexpr int usual_turns = 40;  // in a contest
        std::size_t contests = 0;
        for (const Ladder& ladder : ladders) contests += ladder.sweep.sizes.size();
        turn_ = std::min(longest_turn, seconds / 2 / static_cast<double>(contests * usual_turns));
        for (const Algorithm& algorithm : algorithms()) {
            if (!sets_.contains(algorithm.name))
                sets_.emplace(algorithm.name, cli_hooks::duplicate_using(set_, algorithm.name));
        }
    }

    /// Holds the contest at that size of the ladder's sweep, if there is time.
    Task<> climb(Ladder& ladder, std::size_t size) {
        const Sweep& sweep = ladder.sweep;
        const ElementType type = sweep.types.front();
        const std::size_t count = size / blocks_in(sweep.collective, set_) / size_of(type);
        const std::size_t bytes = count * size_of(type);
        const Contest* const last = ladder.contests.empty() ? nullptr : &ladder.contests.back();
        if (sweep.collective.moves_data && bytes == (last != nullptr ? last->bytes() : 0)) co_return;

        std::optional<Contest> contest = line_up(ladder.collective, bytes, last);
        if (contest) {
            const Trial trial = trial_for(sweep, {size, count, type, sweep.ops.front()});
            co_await hold(*contest, sweep.collective, trial);
        }
        ladder.is_cut_short = !contest || !contest->is_decided();
        if (!ladder.is_cut_short) ladder.contests.push_back(std::move(*contest));
    }

private:
    double time_left() const { return limit_ - elapsed_; }

    /// Leaves out those that were far behind at the `last` size and would cost much of the time that is left. Empty if
    /// the time is too short even for the others.
    std::optional<Contest> line_up(Collective collective, std::size_t bytes, const Contest* last) const {
        constexpr int turns_to_lose = Contest::most_losses + 2;  // one warms up
        constexpr double far_behind = 0.5;
        constexpr double costly_share = 0.02;
        const Algorithm& built_in = select_algorithm(collective, cli_hooks::topology_of(set_), bytes);
        const double call =
            last != nullptr ? last->seconds() * static_cast<double>(bytes) / static_cast<double>(last->bytes()) : 0;
        double need = call * (Contest::least_rounds + 1);
        std::vector<const Algorithm*> challengers;
        for (const Algorithm& algorithm : algorithms()) {
            if (algorithm.collective != collective || &algorithm == &built_in) continue;
            const double gain = last != nullptr ? last->gain_of(algorithm) : 1;
            if (gain == 0) continue;
            const double cost = call / gain * turns_to_lose;
            if (gain < far_behind && cost > costly_share * time_left()) continue;
            challengers.push_back(&algorithm);
            need += cost;
        }
        if (need >= time_left()) return std::nullopt;
        return Contest(bytes, built_in, challengers);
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

    Task<> hold(Contest& contest, const BenchCollective& collective, const Trial& trial) {
        std::vector<const Algorithm*> runners = contest.runners();
        if (runners.empty()) runners = {&contest.built_in()};  // its time is needed for the next size
        co_await run_round(collective, trial, runners, 1, 0);  // builds the schedules, and makes the connections
        const int calls = co_await calls_for_a_turn(collective, trial, contest.built_in());
        for (std::size_t round = 0; !runners.empty() && time_left() > 0; ++round) {
            const std::vector<double> seconds = co_await run_round(collective, trial, runners, calls, round);
            contest.add_round(seconds);
            runners = contest.runners();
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

    /// The seconds that a call takes each runner, on the slowest member. Each round starts with another runner.
    Task<std::vector<double>> run_round(const BenchCollective& collective, const Trial& model,
                                        const std::vector<const Algorithm*>& runners, int calls, std::size_t round) {
        Trial trial = model;
        std::vector<double> seconds(runners.size());
        for (std::size_t turn = 0; turn < runners.size(); ++turn) {
            const std::size_t index = (turn + round) % runners.size();
            trial.set = sets_.at(runners[index]->name);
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

Task<> hold_tournament(ProcessSet set, std::vector<Ladder>& ladders, double seconds) {
    Tournament tournament(set, ladders, seconds);
    std::size_t rungs = 0;
    for (const Ladder& ladder : ladders) rungs = std::max(rungs, ladder.sweep.sizes.size());
    for (std::size_t rung = 0; rung < rungs; ++rung) {
        for (Ladder& ladder : ladders) {
            if (ladder.is_cut_short || rung >= ladder.sweep.sizes.size()) continue;
            co_await tournament.climb(ladder, ladder.sweep.sizes[rung]);
        }
    }
}

}  // namespace tutti::detail
