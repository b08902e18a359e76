// Usage: fault_rank survive SEED SIZE [RANK KILL|STOP work|shrink]...
//
// Runs large operations, shrinks its set whenever a rank is lost, and admits replacements while it has fewer than SIZE
// members, until there is a file "end". Each RANK sends itself the signal, from another thread, at a moment of its work
// or of its first shrink that SEED chooses.
#include <unistd.h>

#include <algorithm>
#include <csignal>
#include <deque>
#include <filesystem>
#include <fstream>
#include <optional>
#include <random>
#include <thread>

#include "exercise.hpp"
#include "rank.hpp"

namespace faults {

namespace {

/// What befalls this rank, if anything.
class Fate {
public:
    Fate(const Arguments& arguments, std::uint32_t seed) {
        std::mt19937 random(seed);
        round_ = static_cast<int>(random() % 3);  // the same for all, so that two losses come at once
        random.discard(own_rank());
        for (std::size_t at = 2; at + 2 < arguments.size(); at += 3) {
            if (std::stoi(arguments[at]) != own_rank()) continue;
            signal_ = arguments[at + 1] == "KILL" ? SIGKILL : SIGSTOP;
            is_in_shrink_ = arguments[at + 2] == "shrink";
        }
        const int longest = is_in_shrink_ ? 500 : 5000;
        delay_ = std::chrono::microseconds(std::max(static_cast<int>(random() % longest) - longest / 5, 0));
    }

    void on_round(int round) {
        if (!is_in_shrink_ && round >= round_) strike();
    }

    /// Also for a rank whose round did not come, because another was lost first.
    void on_shrink() { strike(); }

private:
    void strike() {
        const int signal = std::exchange(signal_, 0);
        if (signal == 0) return;
        if (delay_.count() == 0) return void(::kill(::getpid(), signal));
        striker_ = std::jthread([signal, delay = delay_] {
            std::this_thread::sleep_for(delay);
            ::kill(::getpid(), signal);
        });
    }

    int signal_ = 0;
    int round_ = 0;
    bool is_in_shrink_ = false;
    std::chrono::microseconds delay_{};
    std::jthread striker_;
};

/// Runs two operations at once, and checks each that succeeds, even if the other fails.
void run_round(const tutti::ProcessSet& set, std::mt19937& random, Fate& fate, int round) {
    std::deque<Exercise> exercises;
    for (int index = 0; index < 2; ++index) {
        const auto kind = static_cast<Exercise::Kind>(random() % Exercise::kinds);
        exercises.emplace_back(set,
                               Exercise::Plan{kind, 20'000 + random() % 130'000, static_cast<std::uint32_t>(random()),
                                              static_cast<Memory>(random() % 3)});
    }
    fate.on_round(round);
    std::exception_ptr failure;
    for (; !exercises.empty(); exercises.pop_front()) {
        try {
            exercises.front().finish();
        } catch (const tutti::Error&) {
            failure = std::current_exception();
        }
    }
    if (failure) std::rethrow_exception(failure);
}

/// Returns the larger set that replacements have made of it, or nothing at the end.
std::optional<tutti::ProcessSet> work_on(const tutti::ProcessSet& set, std::uint32_t seed, int size, Fate& fate) {
    for (const int member : set.members()) seed = seed * 31 + member + 1;  // an old set's data fits no new one
    std::mt19937 random(seed);
    set.barrier().get();  // no rank is struck before all have joined
    for (int round = 0;; ++round) {
        run_round(set, random, fate, round);
        if (round == 0) {
            Exercise(set, {.kind = Exercise::Kind::alltoall, .block = 1}).finish();  // every pair is connected
            set.barrier().get();
            say("works with" + members_text(set));
        }
        if (set.size() < size) {
            tutti::ProcessSet larger = set.admit({.at_least = static_cast<int>(seed % 2)}).get();
            if (larger.newcomers() > 0) return larger;
        }
        if (set.any(std::filesystem::exists("end")).get()) return std::nullopt;
        // A set that has recovered leaves the cores to other jobs, while the script looks at it.
        if (round > 0 && std::filesystem::exists("struck")) std::this_thread::sleep_for(std::chrono::milliseconds(40));
    }
}

}  // namespace

void survive(const Arguments& arguments) {
    const auto seed = static_cast<std::uint32_t>(std::stoul(arguments.at(0)));
    tutti::Runtime runtime;
    say("has the process " + std::to_string(::getpid()));
    Fate fate(arguments, seed);
    tutti::ProcessSet set = runtime.world();
    while (true) {
        try {
            const std::optional<tutti::ProcessSet> larger = work_on(set, seed, std::stoi(arguments.at(1)), fate);
            if (!larger) break;
            set = *larger;
        } catch (const tutti::Error& error) {
            require(error.code() == tutti::Errc::peer_lost, std::string("a loss was due, not: ") + error.what());
            say(std::string("heard: ") + error.what());
            std::ofstream("struck").close();
            fate.on_shrink();
            const int before = set.size();
            set = set.shrink().get();
            require(set.size() < before, "a shrink after a loss leaves somebody out");
        }
    }
    runtime.leave();
    say("finished with" + members_text(set));
}

}  // namespace faults
