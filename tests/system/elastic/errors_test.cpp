#include <doctest/doctest.h>

#include "system/elastic/jobs.hpp"

using namespace tutti::test;
using tutti::Errc;

TEST_CASE("an exception of the program's ends the loop on all members") {
    std::string script;
    int others = 2;
    SUBCASE("in a step") { script = "throw-1-step6"; }
    SUBCASE("when the others have finished") { script = "throw-1-end"; }
    SUBCASE("when a rank is lost too") {
        script = "throw-1-commit8 kill-2-commit8";
        others = 1;
    }
    const JobResult result = run_training("-n 3 --min-ranks 2", script);
    result.check_failed(others, Errc::aborted, R"(ended by rank 1, which threw "the loss is not a number")");
    CHECK(result.output.find("exception: the loss is not a number") != std::string::npos);
}

TEST_CASE("an error that no loss explains is thrown on all members") {
    run_training("-n 3", "tensors abort-1-step6").check_failed(3, Errc::aborted, "aborted by rank 1");
    run_training("-n 3", "tensors commit-2-commit4")
        .check_failed(3, Errc::mismatch, "the step is 4 on rank 0 but 99 on rank 2");
    run_training("-n 3", "tensors commit-2-last").check_failed(3, Errc::mismatch, "operation is barrier on rank");
    run_training("-n 3", "commit-0-commit4").check_failed(3, Errc::invalid_argument, "no Checkpoint has been restored");
}

TEST_CASE("a body that adds other tensors than it committed gets an error") {
    run_training("-n 6 --min-ranks 5", "tensors rename kill-5-step6")  // the last of six has no row
        .check_failed(5, Errc::mismatch, R"("step" was not committed)");
}
