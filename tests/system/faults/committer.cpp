// Usage: fault_rank commit SEED [store]
//
// An elastic loop that runs a checked operation and commits in each step, until there is a file "end". Each commit that
// returns is added to the file "commits" as "STEP MEMBER...". With `store`, the rank joins through files.
#include <tutti/train.hpp>

#include <unistd.h>

#include <array>
#include <cstdlib>
#include <filesystem>
#include <fstream>
#include <random>
#include <thread>

#include "exercise.hpp"
#include "rank.hpp"
#include "support/stores.hpp"

namespace faults {

namespace {

tutti::Config config_for_a_store() {
    const char* const size = std::getenv("TUTTI_SIZE");
    require(size != nullptr, "TUTTI_SIZE is set");
    return {.rank = own_rank(), .size = std::stoi(size), .store = std::make_shared<tutti::test::FileStore>("store")};
}

tutti::Task<> commit_steps(tutti::train::Elastic& elastic, std::uint32_t seed, std::int64_t& committed) {
    const tutti::ProcessSet& set = elastic.set();
    std::array<std::int64_t, 1> sum_of_steps{};
    tutti::train::Checkpoint state(set);
    state.add("sum of steps", sum_of_steps);
    std::int64_t step = co_await elastic.restore(state);
    require(step >= committed, "step " + std::to_string(committed) + " was committed, and is not lost");
    require(sum_of_steps[0] == step * (step + 1) / 2, "the state is that of step " + std::to_string(step));

    std::mt19937 random(seed + static_cast<std::uint32_t>(step));
    for (const std::int64_t first = step + 1;;) {
        const Exercise::Plan plan{static_cast<Exercise::Kind>(random() % Exercise::kinds), 1'000 + random() % 50'000,
                                  static_cast<std::uint32_t>(random()), static_cast<Memory>(random() % 3)};
        Exercise exercise(set, plan);
        co_await exercise.finish_on_loop();
        sum_of_steps[0] += ++step;
        co_await elastic.commit(step);
        committed = step;
        std::ofstream("commits", std::ios::app) << std::to_string(step) + members_text(set) + '\n';
        if (step == first) say("works with" + members_text(set));

        const bool is_over = co_await set.any(std::filesystem::exists("end"));
        if (is_over) co_return;
        // A job that has been struck leaves the cores to other jobs, while the script looks at it.
        if (std::filesystem::exists("struck")) std::this_thread::sleep_for(std::chrono::milliseconds(40));
    }
}

}  // namespace

void commit(const Arguments& arguments) {
    const auto seed = static_cast<std::uint32_t>(std::stoul(arguments.at(0)));
    tutti::Runtime runtime(arguments.size() > 1 ? config_for_a_store() : tutti::Config{});
    say("has the process " + std::to_string(::getpid()));
    std::int64_t committed = 0;
    const auto body = [&](tutti::train::Elastic& elastic) { return commit_steps(elastic, seed, committed); };
    const tutti::ProcessSet last = runtime.run(tutti::train::run_elastic(runtime.world(), body));
    runtime.leave();
    say("finished with" + members_text(last));
}

}  // namespace faults
