#include "search.hpp"

#include <memory>
#include <optional>
#include <unordered_set>

#include "run.hpp"

namespace tutti::detail::simulation::joins {

namespace {

/// A death is possible at any time, so only a step is held up by the passing of time.
bool has_step(const std::vector<Run::Event>& events) { return !std::ranges::all_of(events, &Run::Event::dies); }

/// A depth-first search. A coordinator cannot be copied, so the search goes back by running the events again.
class Search {
public:
    explicit Search(const Plan& plan) : plan_(plan) {}

    void explore(std::unique_ptr<Run> run) {
        if (run->is_over() || !seen_.insert(run->state()).second) return;
        const std::vector<Run::Event> events = run->possible_events();
        std::vector<Move> moves(events.begin(), events.end());
        if (!has_step(events) || run->lateness() >= Run::longest_wait) moves.emplace_back();
        for (const Move& move : moves) {
            if (!run) run = replay(false);
            path_.push_back(move);
            make(move, *run);
            explore(std::exchange(run, nullptr));
            path_.pop_back();
        }
    }

    std::unique_ptr<Run> replay(bool logs) const {
        auto run = std::make_unique<Run>(plan_, logs);
        for (const Move& move : path_) make(move, *run);
        return run;
    }

private:
    using Move = std::optional<Run::Event>;  ///< Without an event, time passes.

    static void make(const Move& move, Run& run) { move ? run.apply(*move) : run.pass(Run::longest_wait); }

    const Plan& plan_;
    std::vector<Move> path_;
    std::unordered_set<std::uint64_t> seen_;
};

std::string violation_in(const auto& action) try {
    action();
    return {};
} catch (const Violation& violation) {
    return violation.what();
}

}  // namespace

std::string simulate(const Plan& plan, std::uint64_t seed, bool logs) {
    Random random(mix(seed, 'o'));
    const int patience = random.among({2, 8, 64});
    return violation_in([&] {
        for (Run run(plan, logs); !run.is_over();) {
            std::vector<Run::Event> events = run.possible_events();
            std::erase_if(events, [&](Run::Event event) { return event.dies && !random.one_in(8); });
            if (!events.empty() && !random.one_in(patience)) {
                run.apply(events[random.below(static_cast<int>(events.size()))]);
            } else if (has_step(events)) {
                run.pass(std::min({random.up_to(Run::longest_wait), run.lateness(), run.time_to_wake()}));
            } else {
                run.pass(run.time_to_wake());
            }
        }
    });
}

std::string verify(const Plan& plan) {
    Search search(plan);
    if (violation_in([&] { search.explore(search.replay(false)); }).empty()) return {};
    return violation_in([&] { search.replay(true); });
}

}  // namespace tutti::detail::simulation::joins
