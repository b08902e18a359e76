// The launcher with ranks that use the library, and so the coordinator.
#include <doctest/doctest.h>

#include <algorithm>
#include <csignal>
#include <list>
#include <map>

#include "support/process.hpp"

using namespace tutti::test;

namespace {

Words troubled(const std::string& trouble, const std::string& setting = "TUTTI_LIVENESS=30s") {
    return {"env", setting, TUTTI_PROGRAM, "run", "-n", "3", "--grace", "600", TROUBLED_RANK, trouble};
}

std::string summary_of(const Outcome& outcome) {
    const Words all = lines(outcome.error);
    CAPTURE(outcome.error);
    REQUIRE(std::ranges::count_if(all, [](const std::string& line) { return line.starts_with("victim: "); }) >= 2);
    return all.back();
}

}  // namespace

TEST_CASE("a killed rank is named after its victims have reported") {
    const Outcome outcome = run(troubled("crash"));
    CHECK(summary_of(outcome) == "tutti: rank 1 was killed by signal 9 (Killed)");
    CHECK(outcome.status == 128 + SIGKILL);
    CHECK(nothing_left());
}

TEST_CASE("the first cause is named even if its victims exit before it") {
    const Outcome outcome = run(troubled("linger"));
    CHECK(summary_of(outcome) == "tutti: rank 1 exited with status 7");
    CHECK(outcome.status == 7);
}

TEST_CASE("a rank that left early with status 0 is named too") {
    const Outcome outcome = run(troubled("leave"));
    CHECK(contains(summary_of(outcome), "needs rank 1, which left the job"));
    CHECK(outcome.status == 1);
}

TEST_CASE("the error that made the ranks exit is the summary") {
    const std::map<std::string, std::string> errors{
        {"mismatch", "allreduce on rank 1"}, {"argument", "99"}, {"stall", "200 ms"}, {"abort", "aborted by rank 1"}};
    for (const auto& [trouble, error] : errors) {
        const Outcome outcome = run(troubled(trouble));
        const std::string summary = summary_of(outcome);
        CAPTURE(summary);
        CHECK(contains(summary, " exited with status 1, after this error: "));
        CHECK(contains(summary, error));
        CHECK(outcome.status == 1);
    }
}

TEST_CASE("an error that the ranks got over is not blamed for the next") {
    const auto later = [](const std::string& trouble) {
        Words words = troubled(trouble);
        words.emplace_back("later");
        return summary_of(run(words));
    };
    CHECK(later("crash") == "tutti: rank 1 was killed by signal 9 (Killed)");
    const std::string summary = later("mismatch");
    CAPTURE(summary);
    CHECK(contains(summary, "allreduce on rank 1"));
}

TEST_CASE("a job whose ranks catch their error and return 0 has nothing to report") {
    const Outcome outcome = run(command({"run", "-n", "3", TROUBLED_RANK, "leave", "caught"}));
    CHECK(outcome.error == "");
    CHECK(outcome.status == 0);
}

TEST_CASE("a frozen rank is named and ended") {
    const Outcome outcome = run(troubled("freeze", "TUTTI_LIVENESS=2s"));
    CHECK(summary_of(outcome).starts_with("tutti: rank 1 gave no sign of life"));
    CHECK(outcome.status == 128 + SIGTERM);
    CHECK(nothing_left());
}

TEST_CASE("a reader that stalls for longer than the liveness limit costs no rank and no line") {
    const Outcome outcome =
        shell("set -o pipefail; TUTTI_LIVENESS=2s $TUTTI run -n 2 '" TROUBLED_RANK "' flood | { sleep 3; wc -l; }");
    CHECK(outcome.error.empty());
    CHECK(outcome.status == 0);
    CHECK(outcome.out == "100000\n");
}

TEST_CASE("twenty jobs started at once do not collide") {
    std::list<Process> jobs;
    for (int index = 0; index < 20; ++index) {
        jobs.emplace_back(command({"run", "-n", std::to_string(2 + index % 2), TROUBLED_RANK}));
    }
    for (Process& process : jobs) {
        const Outcome outcome = process.finish();
        CHECK(outcome.error == "");
        CHECK(outcome.status == 0);
    }
    CHECK(nothing_left());
}
