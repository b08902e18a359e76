// Whole jobs, seen from outside.
#include <doctest/doctest.h>

#include <algorithm>

#include "support/process.hpp"

using namespace tutti::test;

namespace {

Outcome run_victim(const std::string& hosts, const std::string& fate, const std::string& setting = "TUTTI_TIMEOUT=1m") {
    Words words = command({"run", "-n", "4", "--grace", "20s", "--virtual-hosts", hosts, VICTIM_PROGRAM, fate});
    if (fate == "stop") words[5] = "2s";
    words.insert(words.begin(), {"env", setting});
    return run(words);
}

auto lines_with(const std::string& text, std::string_view part) {
    return std::ranges::count_if(lines(text), [&](const std::string& line) { return contains(line, part); });
}

}  // namespace

TEST_CASE("a killed rank is reported to every survivor") {
    for (const std::string hosts : {"4", "2,2", "3,1"}) {
        const Outcome outcome = run_victim(hosts, "kill");
        INFO(hosts, "\n", outcome.out, outcome.error);
        CHECK(outcome.status == 137);
        CHECK(lines_with(outcome.out, "lost: allreduce #") == 3);
        CHECK(lines_with(outcome.error, "its last operations:") == 3);
        CHECK(lines_with(outcome.error, "2000000 float32: failed") == 3);
        CHECK(nothing_left());
    }
}

TEST_CASE("a frozen rank is reported after the liveness limit") {
    const Outcome outcome = run_victim("2,2", "stop", "TUTTI_LIVENESS=2s");
    INFO(outcome.out, outcome.error);
    CHECK(outcome.status != 0);
    CHECK(lines_with(outcome.out, "needs rank 3") == 3);
    CHECK(nothing_left());
}

TEST_CASE("an exception on one rank is printed, and ends the others") {
    const Outcome outcome = run_victim("3,1", "throw");
    INFO(outcome.out, outcome.error);
    CHECK(outcome.status == 1);
    CHECK(contains(outcome.error, "rank 3: the victim's own error"));
    CHECK(lines_with(outcome.out, "needs rank 3, which left the job") == 3);
}

TEST_CASE("a long wait brings a warning that names the absent rank, and nothing on stdout") {
    const Outcome outcome = run_victim("2,2", "dawdle", "TUTTI_STALL_WARNING=400ms");
    INFO(outcome.error);
    CHECK(outcome.status == 0);
    CHECK(lines_with(outcome.error, "for rank 3") >= 3);
    CHECK(contains(outcome.error, "which is in the program's own code, after allreduce #3"));
    CHECK(contains(outcome.error, "allreduce #4 on {0-3} (victim.cpp:"));
    CHECK(outcome.out.empty());
}
