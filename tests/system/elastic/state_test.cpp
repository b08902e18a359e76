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
    SUBCASE("a sharded classifier") { kind = "sharded"; }
    const JobResult result = run_training("-n 4 --min-ranks 3", kind + " save-2 kill-0-step6");
    result.check_complete(3, "4 from 0, 3 from 4");
    CHECK(result.states == run_training_in_stages({{4, 4}, {3, 12}}, kind).states);
}

TEST_CASE(
    "if only the lost rank held some state, all comes from the checkpoint, and is divided again for a replacement") {
    for (const auto& [kind, part] : {std::pair<std::string, std::string>{"local-sgd", R"(a copy of "head")"},
                                     {"outer", R"(a copy of "head")"},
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
    CHECK(result.attempts.at(0) == "3 from 0, 2 from 4, 3 from 8");
    CHECK(result.states == std::vector(3, final_rows()));
}

TEST_CASE("the shards of lost ranks come from their backups") {
    struct Case {
        std::string placement;
        std::string kills;
        std::string attempts;
        std::size_t survivors;
    };
    for (const auto& [placement, kills, attempts, survivors] : std::vector<Case>{
             {"-n 2", "kill-1-step3", "2 from 0, 1 from 0", 1},
             {"-n 3", "kill-2-commit8", "3 from 0, 2 from 4", 2},
             {"-n 4", "kill-0-step6 kill-2-step6", "4 from 0, 2 from 4", 2},
             {"-n 4", "kill-1-step6 kill-2-step7", "4 from 0, 3 from 4, 2 from 4", 2},  // before the next commit
             {"-n 4", "kill-1-step6 kill-3-body2", "4 from 0, 2 from 4", 2},
             {"-n 4 --virtual-hosts 3,1", "kill-0-step6 kill-1-step6 kill-2-step6", "4 from 0, 1 from 4", 1},
             {"-n 5 --virtual-hosts 1,2,2", "kill-3-step6 kill-4-step6", "5 from 0, 3 from 4", 3}}) {
        const JobResult result = run_training(placement + " --min-ranks 1", "tensors " + kills);
        INFO(result.output);
        CHECK(result.attempts == std::vector(survivors, attempts));
        CHECK(result.states == std::vector(survivors, final_rows()));
    }
}

TEST_CASE("a sharded trainer goes on from its commit, without a checkpoint") {
    const std::string unbroken = run_training("-n 1", "shares").states.at(0);
    const JobResult replaced = run_training("-n 3 --min-ranks 2 --respawn 1", "shares await-8 kill-1-step7");
    INFO(replaced.output);
    CHECK(replaced.attempts.at(0) == "3 from 0, 2 from 4, 3 from 8");
    CHECK(replaced.states == std::vector(3, unbroken));
    CHECK(run_training("-n 2 --min-ranks 1", "shares kill-0-step6").states == std::vector{unbroken});
}

TEST_CASE("if a shard is lost with its backup, all comes from the checkpoint") {
    const std::string reason = R"(a shard of "rows" was held only by ranks 1)";
    const JobResult result = run_training("-n 4 --min-ranks 2", "tensors save-5 kill-1-step7 kill-2-step7");
    INFO(result.output);
    CHECK(result.output.find("from the checkpoint of step 5, since " + reason) != std::string::npos);
    CHECK(result.states == std::vector(2, final_rows()));
    run_training("-n 4 --min-ranks 2", "tensors kill-1-step7 kill-2-step7")
        .check_failed(2, tutti::Errc::peer_lost, reason);
}

TEST_CASE("survivors keep their error feedback, and a replacement starts with its own") {
    const JobResult result = run_training("-n 3 --min-ranks 2 --respawn 1", "tensors feedback await-8 kill-1-step7");
    INFO(result.output);
    CHECK(result.attempts.at(0) == "3 from 0, 2 from 4, 3 from 8");
    std::vector<std::string> expected;
    for (const float feedback : {12.0F, 212.0F, 304.0F})
        expected.push_back(final_rows().append(reinterpret_cast<const char*>(&feedback), sizeof feedback));
    CHECK(result.states == expected);
}

TEST_CASE("a background save that a loss has cut short is logged, and does not fail the job") {
    const JobResult result = run_training("-n 3 --min-ranks 2", "tensors background save-6 kill-1-save6");
    INFO(result.output);
    CHECK(result.output.find("in the background)") != std::string::npos);
    CHECK(result.states == std::vector(2, final_rows()));
}

TEST_CASE("the error of a background save outlasts the body") {
    const JobResult result =
        run_training("-n 3 --min-ranks 2 --respawn 1", "tensors background unsavable kill-0-step3 save-8 await-8");
    INFO(result.output);
    CHECK(result.output.find("error " + std::to_string(static_cast<int>(tutti::Errc::invalid_argument)) +
                             ": cannot save") != std::string::npos);
}

TEST_CASE("survivors that are a commit apart go back to the one that all have") {
    // The last of six has no row. In the first run rank 1 fails before it commits step 8, and the others as they do.
    for (const auto& [script, attempts] : {std::pair{"kill-5-commit8 barrier-1-commit8", "6 from 0, 5 from 4"},
                                           {"kill-5-commit8", "6 from 0, 5 from 8"}}) {
        const JobResult result = run_training("-n 6 --min-ranks 5", std::string("tensors own-rows ") + script);
        INFO(result.output);
        CHECK(result.attempts == std::vector<std::string>(5, attempts));
        CHECK(result.states == std::vector(5, final_rows()));
    }
}

TEST_CASE("a replacement that has no state yet cannot go on alone") {
    run_training("-n 2 --min-ranks 1 --respawn 1", "await-8 kill-0-step6 kill-1-body3")
        .check_failed(1, tutti::Errc::peer_lost, "all ranks that held the last commit are lost");
}
