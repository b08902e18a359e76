#include <doctest/doctest.h>

#include <array>

#include "system/elastic/jobs.hpp"

using namespace tutti::test;

namespace {

/// Of the script "tensors". The steps' numbers add up to 78.
std::string final_rows() {
    const std::array rows{78.0F, 2 * 78.0F, 3 * 78.0F, 4 * 78.0F, 5 * 78.0F};
    return {reinterpret_cast<const char*>(rows.data()), sizeof rows};
}

}  // namespace

TEST_CASE("state that a survivor has too comes from the commit, even if there is a checkpoint") {
    std::string kind;
    SUBCASE("compressed gradients") { kind = "compressed"; }
    SUBCASE("a parameter of each half") { kind = "halves"; }
    const JobResult result = run_training("-n 4 --min-ranks 3", kind + " save-2 kill-0-step6");
    result.check_complete(3, "4 from 0, 3 from 4");
    CHECK(result.states == run_training_in_stages({{4, 4}, {3, 12}}, kind).states);
}

TEST_CASE(
    "if only the lost rank held some state, all comes from the checkpoint, and is divided again for a replacement") {
    for (const auto& [kind, part] : {std::pair<std::string, std::string>{"sharded", R"(a shard of "head")"},
                                     {"local-sgd", R"(a copy of "head")"},
                                     {"own", R"(a copy of "generator")"},
                                     {"halves", R"(a copy of "weights")"}}) {
        const JobResult result = run_training("-n 3 --min-ranks 2 --respawn 1", kind + " save-5 await-8 kill-1-step7");
        INFO(result.output);
        const std::string attempts = "3 from 0, 2 from 5, 3 from 8";
        CHECK(result.attempts == std::vector<std::string>{attempts, attempts, "3 from 8"});
        CHECK(result.output.find("from the checkpoint of step 5, since " + part) != std::string::npos);
        CHECK(result.states == run_training_in_stages({{3, 5}, {2, 8}, {3, 12}}, kind).states);

        run_training("-n 3 --min-ranks 2", kind + " kill-1-step7")
            .check_failed(2, tutti::Errc::peer_lost, "training cannot go on: " + part + " was held only by rank 1");
    }
}

TEST_CASE("a loop that goes back to a commit may replace its own later checkpoint") {
    run_training("-n 3 --min-ranks 2", "save-5 save-6 kill-0-step7").check_complete(2, "3 from 0, 2 from 4");
}

TEST_CASE("a loop without a trainer commits the tensors of a Checkpoint") {
    const JobResult result = run_training("-n 3 --min-ranks 2 --respawn 1", "tensors save-5 await-8 kill-0-step7");
    INFO(result.output);
    CHECK(result.attempts.at(0) == "3 from 0, 2 from 5, 3 from 8");
    CHECK(result.states == std::vector(3, final_rows()));
}

TEST_CASE("survivors that are a commit apart go back to the one that all have") {
    // The last of six has no row. In the first run rank 1 fails before it commits step 8, and the others as they do.
    for (const auto& [script, attempts] : {std::pair{"tensors kill-5-commit8 barrier-1-commit8", "6 from 0, 5 from 4"},
                                           {"tensors kill-5-commit8", "6 from 0, 5 from 8"}}) {
        const JobResult result = run_training("-n 6 --min-ranks 5", script);
        INFO(result.output);
        CHECK(result.attempts == std::vector<std::string>(5, attempts));
        CHECK(result.states == std::vector(5, final_rows()));
    }
}

TEST_CASE("a replacement that has no state yet cannot go on alone") {
    run_training("-n 2 --min-ranks 1 --respawn 1", "await-8 kill-0-step6 kill-1-body3")
        .check_failed(1, tutti::Errc::peer_lost, "all ranks that held the last commit are lost");
}
