// Runs seeded simulations of whole jobs. CONTRIBUTING.md describes them.
#include <unistd.h>

#include <array>
#include <charconv>
#include <csignal>
#include <cstdio>
#include <string>
#include <vector>

#include "job.hpp"
#include "joining/search.hpp"

namespace tutti::detail::simulation {

namespace {

constexpr std::string_view usage = R"(usage: simulation run SEEDS FIRST
       simulation sweep SEEDS FIRST         kills each rank at each of its steps, one run for each
       simulation replay SEED [RANK STEP]   prints the events of one run
       simulation join SEEDS FIRST          joins jobs from code
       simulation replay-join SEED
       simulation verify-join               joins small jobs in every order
)";

constexpr int most_failures = 10;

std::string replay_hint;
std::array<struct sigaction, NSIG> earlier_actions;

/// The fault then comes again, and takes its usual course.
void on_crash(int signal) {
    [[maybe_unused]] const auto written = ::write(STDERR_FILENO, replay_hint.data(), replay_hint.size());
    ::sigaction(signal, &earlier_actions[signal], nullptr);
}

class Campaign {
public:
    explicit Campaign(std::string_view program) : program_(program) {
        struct sigaction action{};
        action.sa_handler = on_crash;
        for (const int signal : {SIGSEGV, SIGBUS, SIGILL, SIGFPE, SIGABRT})
            ::sigaction(signal, &action, &earlier_actions[signal]);
    }

    /// Returns whether the run came to the timed death.
    bool run(std::uint64_t seed, std::optional<TimedDeath> death = {}, bool logs = false) {
        replay_hint = fmt::format("    to replay it: {} replay {}{}\n", program_, seed,
                                  death ? fmt::format(" {} {}", death->rank, death->turn) : "");
        const Scenario scenario(seed, death);
        if (logs) fmt::print("{}\n", scenario.text());
        Job job(scenario, logs);
        count(fmt::format("seed {}", seed), job.run(), scenario);
        return job.has_reached_timed_death();
    }

    void sweep(std::uint64_t seed) {
        const int size = Scenario(seed, {}).size;
        for (int rank = 0; rank < size; ++rank) {
            for (int turn = 0; goes_on() && run(seed, TimedDeath{rank, turn});) ++turn;
        }
    }

    void join(std::uint64_t seed, bool logs = false) {
        replay_hint = fmt::format("    to replay it: {} replay-join {}\n", program_, seed);
        const joins::Plan plan = joins::Plan::of_seed(seed);
        if (logs) fmt::print("{}\n", plan.text());
        count(fmt::format("seed {}", seed), joins::simulate(plan, seed, logs), plan);
    }

    void verify_joins() {
        for (const joins::Plan& plan : joins::plans_to_verify()) count("this order", joins::verify(plan), plan);
    }

    bool goes_on() const { return failed_ < most_failures; }

    int summarize() const {
        fmt::print("{} passed, {} failed\n", passed_, failed_);
        return failed_ == 0 ? 0 : 1;
    }

private:
    void count(const std::string& name, const std::string& violation, const auto& scenario) {
        ++(violation.empty() ? passed_ : failed_);
        if (!violation.empty()) fmt::print("{} FAILED: {}\n    {}\n{}", name, violation, scenario.text(), replay_hint);
    }

    std::string_view program_;
    int passed_ = 0;
    int failed_ = 0;
};

/// Empty unless all are numbers.
std::vector<std::uint64_t> numbers_in(std::span<const std::string_view> words) {
    std::vector<std::uint64_t> numbers;
    for (const std::string_view word : words) {
        const auto [end, error] = std::from_chars(word.begin(), word.end(), numbers.emplace_back());
        if (error != std::errc() || end != word.end()) return {};
    }
    return numbers;
}

int simulate(const std::vector<std::string_view>& words) {
    std::setvbuf(stdout, nullptr, _IOLBF, 0);
    const std::string_view mode = words.size() > 1 ? words[1] : "";
    const std::vector numbers = numbers_in(std::span(words).subspan(mode.empty() ? words.size() : 2));
    Campaign campaign(words.front());
    if ((mode == "run" || mode == "sweep" || mode == "join") && numbers.size() == 2) {
        for (std::uint64_t seed = numbers[1]; seed - numbers[1] < numbers[0] && campaign.goes_on(); ++seed) {
            if (mode == "run") campaign.run(seed);
            if (mode == "sweep") campaign.sweep(seed);
            if (mode == "join") campaign.join(seed);
        }
    } else if (mode == "replay" && numbers.size() == 1) {
        campaign.run(numbers[0], {}, true);
    } else if (mode == "replay" && numbers.size() == 3) {
        campaign.run(numbers[0], TimedDeath{static_cast<int>(numbers[1]), static_cast<int>(numbers[2])}, true);
    } else if (mode == "replay-join" && numbers.size() == 1) {
        campaign.join(numbers[0], true);
    } else if (mode == "verify-join" && words.size() == 2) {
        campaign.verify_joins();
    } else {
        fmt::print(stderr, "{}", usage);
        return 2;
    }
    return campaign.summarize();
}

}  // namespace

}  // namespace tutti::detail::simulation

// NOLINTNEXTLINE(bugprone-exception-escape): an exception aborts, which prints how to replay it
int main(int count, char** arguments) { return tutti::detail::simulation::simulate({arguments, arguments + count}); }
