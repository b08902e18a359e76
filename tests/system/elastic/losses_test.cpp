// A run with losses must equal, bit for bit, one that was stopped at the same steps and resumed on as many ranks.
#include <doctest/doctest.h>

#include "system/elastic/jobs.hpp"

using namespace tutti::test;

TEST_CASE("without a loss the body runs once") {
    run_training("-n 1", "").check_complete(1, "1 from 0");
    run_training("-n 3", "").check_complete(3, "3 from 0");
}

TEST_CASE("the survivors go on from their last commit") {
    static const JobResult reference = run_training_in_stages({{3, 4}, {2, 12}});
    std::string script;
    SUBCASE("when rank 0 is lost") { script = "kill-0-step6"; }
    SUBCASE("when the last rank is lost") { script = "kill-2-step8"; }
    SUBCASE("when a rank is lost as they commit") { script = "kill-1-commit8"; }
    SUBCASE("when one of them waits on a set without the lost rank") { script = "kill-2-step6 wait_in_pair-1-step6"; }
    const JobResult result = run_training("-n 3 --min-ranks 2", script);
    result.check_complete(2, "3 from 0, 2 from 4");
    CHECK(result.states == reference.states);
}

TEST_CASE("a loss before the first commit goes back to the start") {
    static const JobResult reference = run_training_in_stages({{2, 12}});
    for (const auto& [script, attempts] : {std::pair{"kill-0-step3", "3 from 0, 2 from 0"},
                                           {"kill-0-restore1", "2 from 0"},
                                           {"kill-0-body1", "2 from 0"}}) {
        const JobResult result = run_training("-n 3 --min-ranks 2", script);
        result.check_complete(2, attempts);
        CHECK(result.states == reference.states);
    }
}

TEST_CASE("two ranks may be lost") {
    static const JobResult reference = run_training_in_stages({{4, 4}, {2, 12}});
    std::string script;
    SUBCASE("at once") { script = "kill-0-step6 kill-2-step6"; }
    SUBCASE("the second as the body starts again") { script = "kill-0-step6 kill-1-body2"; }
    SUBCASE("the second as the state is restored") { script = "kill-3-step6 kill-0-restore2"; }
    const JobResult result = run_training("-n 4 --min-ranks 2", script);
    result.check_complete(2, "4 from 0, 2 from 4");
    CHECK(result.states == reference.states);
}

TEST_CASE("a rank may be lost on another host, and the last survivor goes on alone") {
    const JobResult result = run_training("-n 3 --virtual-hosts 2,1 --min-ranks 1", "kill-0-step6 kill-1-step10");
    result.check_complete(1, "3 from 0, 2 from 4, 1 from 8");
}

TEST_CASE("members that have finished run the body again if another is lost before it has") {
    const JobResult result = run_training("-n 3 --min-ranks 2", "kill-0-end");
    result.check_complete(2, "3 from 0, 2 from 12");
    CHECK(result.states.front() == run_training_in_stages({{3, 12}}).states.front());
}

TEST_CASE("a replacement is admitted at a commit, and nothing is rolled back for it") {
    const JobResult result = run_training("-n 3 --min-ranks 2 --respawn 1", "await-8 kill-0-step6");
    result.check_complete(2, "3 from 0, 2 from 4, 3 from 8");
    CHECK(result.attempts.back() == "3 from 8");
    CHECK(result.states == run_training_in_stages({{3, 4}, {2, 8}, {3, 12}}).states);
}

TEST_CASE("the loop may begin on a set that has just admitted a replacement") {
    const JobResult result = run_training("-n 3 --respawn 1", "replace-first");
    result.check_complete(3, "3 from 0");
    CHECK(result.states == run_training_in_stages({{3, 12}}).states);
}

TEST_CASE("a replacement may be lost before it is up to date") {
    const JobResult result = run_training("-n 3 --min-ranks 2 --respawn 1", "kill-0-step6 await-8 kill-3-restore1");
    result.check_complete(2, "3 from 0, 2 from 4, 2 from 8");
    CHECK(result.states == run_training_in_stages({{3, 4}, {2, 12}}).states);
}

TEST_CASE("a replacement carries the run on when all the first ranks are lost") {
    const JobResult result = run_training("-n 2 --min-ranks 1 --respawn 1", "await-8 kill-0-step6 kill-1-step10");
    result.check_complete(1, "2 from 8, 1 from 8");
    CHECK(result.states == run_training_in_stages({{2, 4}, {1, 12}}).states);
}

TEST_CASE("a member that has joined takes part in commits") {
    const JobResult result = run_training("-n 3 --min-ranks 2", "join-1 kill-2-end");
    INFO(result.output);
    CHECK(result.attempts == std::vector<std::string>(2, "3 from 0, 2 from 12"));
    CHECK(result.states.at(0) == run_training("-n 3", "join-1").states.at(0));
}

TEST_CASE("state on the device is committed and restored" * doctest::test_suite("gpu")) {
    const JobResult result = run_training("-n 3 --min-ranks 2 --respawn 1", "device await-8 kill-1-step6");
    result.check_complete(2, "3 from 0, 2 from 4, 3 from 8");
    CHECK(result.states == run_training_in_stages({{3, 4}, {2, 8}, {3, 12}}, "device").states);
}
