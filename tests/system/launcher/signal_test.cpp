// USR1 and USR2, which schedulers send before they take a job's machines away.
#include <doctest/doctest.h>
#include <fmt/format.h>

#include <algorithm>
#include <csignal>
#include <fstream>

#include "launcher/user_signals.hpp"
#include "support/process.hpp"

using namespace tutti::test;

namespace {

/// Reports USR1, and ends at USR2. Its helper would die of either, and then the rank says so.
const std::string listening_rank = R"(
    trap 'echo saved' USR1; trap 'over=1' USR2; (echo ready; exec sleep 600) & helper=$!
    until [ "$over" ]; do sleep 0.02 & wait $!; done
    kill $helper; wait $helper 2>/dev/null; [ $? = 143 ] || echo the helper was killed)";

void check_went_on(const Outcome& outcome, int ranks) {
    CHECK(outcome.error == "");
    CHECK(outcome.status == 0);
    CHECK(std::ranges::count(lines(outcome.out), "saved") == ranks);
    CHECK(!contains(outcome.out, "killed"));
    CHECK(nothing_left());
}

pid_t parent_of(pid_t process) {
    std::string skipped;
    pid_t parent = 0;
    std::ifstream(fmt::format("/proc/{}/stat", process)) >> skipped >> skipped >> skipped >> parent;
    REQUIRE(parent > 1);
    return parent;
}

}  // namespace

TEST_CASE("USR1 and USR2 reach each rank once and spare its helpers, and the job goes on") {
    for (const char* hosts : {"localhost:3", "localhost,a:2"}) {
        CAPTURE(hosts);
        Process process(on_hosts(hosts, {"sh", "-c", listening_rank}));
        process.await_out("ready", 3);
        ::kill(-process.id(), SIGUSR1);
        process.await_out("saved", 3);
        ::kill(process.id(), SIGUSR2);
        check_went_on(process.finish(), 3);
    }
}

TEST_CASE("a user signal goes through a script to the program that handles it") {
    std::string script = R"(sh -c "$0" | cat; echo finished)";
    SUBCASE("a plain script") {}
    SUBCASE("one that cleans up at its exit") { script.insert(0, "trap : EXIT;"); }
    Process process(command({"run", "-n", "2", "bash", "-c", script, listening_rank}));
    process.await_out("ready", 2);
    ::kill(process.id(), SIGUSR1);
    process.await_out("saved", 2);
    ::kill(process.id(), SIGUSR2);
    const Outcome outcome = process.finish();
    check_went_on(outcome, 2);
    CHECK(std::ranges::count(lines(outcome.out), "finished") == 2);
}

TEST_CASE("no process of the launcher dies of a user signal, nor does ssh") {
    Process process(on_hosts("localhost,a", {"sh", "-c", "[ $TUTTI_RANK = 1 ] && echo $PPID >&2;" + listening_rank}));
    pid_t ancestor = std::stoi(process.await_error("\n"));
    process.await_out("ready", 2);
    for (; ancestor != process.id(); ancestor = parent_of(ancestor)) ::kill(ancestor, SIGUSR1);
    process.await_out("saved", 2);
    ::kill(process.id(), SIGUSR2);
    const Outcome outcome = process.finish();
    CHECK(lines(outcome.error).size() == 1);
    CHECK(outcome.status == 0);
}

TEST_CASE("a rank without a handler dies of a user signal, as it would with no launcher") {
    Process process(command({"run", "-n", "1", "sed", "-u", ""}));
    process.type("ready\n");
    process.await_out("ready");
    ::kill(process.id(), SIGUSR1);
    process.await_error("rank 0 was killed by signal 10");
    CHECK(process.finish().status == 128 + SIGUSR1);
}

TEST_CASE("one signal to several launchers counts once, and a second signal counts again") {
    tutti::detail::DuplicateSignals duplicates;
    const std::chrono::steady_clock::time_point now{std::chrono::hours(1)};
    CHECK(duplicates.is_new(SIGUSR1, "a", now));
    CHECK(!duplicates.is_new(SIGUSR1, "b", now));
    CHECK(duplicates.is_new(SIGUSR2, "c", now));
    CHECK(duplicates.is_new(SIGUSR1, "b", now));
    CHECK(!duplicates.is_new(SIGUSR1, "a", now));
    CHECK(duplicates.is_new(SIGUSR1, "c", now + std::chrono::seconds(2)));
}
