// Traces of real jobs.
#include <csignal>
#include <set>

#include "support/process.hpp"
#include "support/skip.hpp"
#include "system/diagnosis/events.hpp"

using namespace tutti::test;

namespace {

void require_success(const Words& words) {
    const Outcome outcome = run(words);
    INFO(outcome.error);
    REQUIRE(outcome.status == 0);
}

/// No member leaves a barrier before all have come, give or take `slack` microseconds.
void check_one_clock(const std::vector<Shown>& barrier, std::size_t members, double slack = 0) {
    REQUIRE(barrier.size() == members);
    CHECK(std::ranges::max(barrier, {}, &Shown::begin).begin <= std::ranges::min(barrier, {}, &Shown::end).end + slack);
}

/// Runs `task` with the coordinator in rank 0. Each rank runs `prelude` in its shell, and its status is printed. The
/// ranks' stdin ends after all of them have.
Outcome run_by_hand(int size, const std::string& path, const char* task, const std::string& prelude = "") {
    const std::string script = R"(export TUTTI_SIZE=$1 TUTTI_COORDINATOR=@tutti-test-$$ TUTTI_TRACE="$2"
        exec 3<&0
        for rank in $(seq 0 $(($1 - 1))); do
            (export TUTTI_RANK=$rank; eval "$4"; $wrapper "$0" "$3" <&3; echo "status $?") &
        done
        wait; echo over)";
    tutti::test::Process ranks({"sh", "-c", script, TRACED_RANK, std::to_string(size), path, task, prelude});
    ranks.await_out("over");
    return ranks.finish();
}

std::size_t count_of(const std::vector<Shown>& slices, const std::string& name, int rank) {
    return std::ranges::count(named(slices, name), rank + 1, &Shown::pid);
}

}  // namespace

TEST_CASE_FIXTURE(ScratchTrace, "a trace has the operations, lanes, phases, waits and spans of all ranks") {
    require_success(command({"run", "--virtual-hosts", "2,2", "--trace", path, TRACED_RANK, "work"}));
    const std::vector<Shown> all = slices();
    CHECK(std::ranges::all_of(all, [](const Shown& slice) { return slice.end >= 0; }));

    const std::vector<Shown> reductions = named(all, "allreduce bias \"1\"");
    REQUIRE(reductions.size() == 20);
    CHECK(reductions[1].track == "{0-3} lane 1");
    CHECK(reductions[1].details["number"] == 1);
    CHECK(reductions[1].details["bytes"] == 400'000);
    CHECK(reductions[1].details["elements"] == "100000 float32");
    CHECK(reductions[1].details["at"].get<std::string>().starts_with("traced_rank.cpp:"));
    CHECK(named(all, "send").at(3).details["to"] == 0);
    CHECK(named(all, "receive").at(3).details["tag"] == 7);
    CHECK(named(all, "shrink").size() == 4);
    CHECK(named(all, "inside the host").size() >= 20);
    CHECK(named(all, "between hosts").size() >= 10);
    CHECK(named(all, "waiting for others").at(0).pid == 1);
    CHECK(named(all, "step").size() == 20);
    CHECK(named(all, "all \"of\" it\\\n\uFFFD\x1b").size() == 4);
    CHECK(named(all, std::string(1024, 'x')).size() == 4);
    CHECK(named(all, "too early").empty());
    check_one_clock(named(all, "barrier"), 4);

    const Outcome summary = run(command({"trace", path}));
    CHECK(summary.status == 0);
    CHECK(summary.out.starts_with("4 ranks, "));
    CHECK(contains(summary.out, "between hosts"));
}

TEST_CASE_FIXTURE(ScratchTrace, "ranks whose clocks differ by days are shown on one") {
    const bool has_time_namespaces = shell("unshare --time --fork --monotonic 5 true").status == 0;
    SKIP_IF(!has_time_namespaces);
    const std::string script =
        std::string("exec unshare --time --fork --monotonic $((TUTTI_RANK * 100000)) ") + TRACED_RANK + " work";
    require_success(job({"--virtual-hosts", "1,1,1", "--trace", path}, script));
    check_one_clock(named(slices(), "barrier"), 3, 1e6);
}

TEST_CASE_FIXTURE(ScratchTrace, "the trace of a job that hangs shows where, and survives the kill") {
    tutti::test::Process launcher(command({"run", "-n", "2", "--trace", path, TRACED_RANK, "hang"}));
    const int stuck = std::stoi(launcher.await_out("\n"));
    REQUIRE(eventually([&] {
        return contains(text(), "lost in thought") &&
               contains(run(command({"trace", path})).out, "Unfinished on rank 0: barrier in vain #1 on {0-1}");
    }));
    CHECK(eventually([&] { return contains(run(command({"trace", path})).out, "The others wait for rank 1"); }));
    ::kill(stuck, SIGKILL);
    CHECK(launcher.finish().status != 0);
    CHECK(named(slices(), "lost in thought").at(0).end < 0);
    CHECK(contains(named(slices(), "barrier in vain").at(0).details.value("error", ""), "needs rank 1"));
    for (const char* line : {"Failed on rank 0: barrier #1", "Still in the span \"lost in thought\": rank 1"})
        CHECK(contains(run(command({"trace", path})).out, line));
}

TEST_CASE_FIXTURE(ScratchTrace, "every way to start a job gives one trace") {
    std::size_t ranks = 2;
    SUBCASE("the variable") {
        require_success({"env", "TUTTI_TRACE=" + path, TUTTI_PROGRAM, "run", "-n", "2", TRACED_RANK, "idle"});
    }
    SUBCASE("the Config") { require_success(command({"run", "-n", "2", TRACED_RANK, "idle", path})); }
    SUBCASE("over ssh") { require_success(on_hosts("a:1,b:1", {"--trace", path, TRACED_RANK, "idle"})); }
    SUBCASE("with the coordinator in rank 0") {
        require_success({"sh", "-c", R"(export TUTTI_SIZE=2 TUTTI_COORDINATOR=@tutti-test-$$ TUTTI_TRACE="$1"
            TUTTI_RANK=1 "$0" idle & TUTTI_RANK=0 "$0" idle && wait $!)",
                         TRACED_RANK, path});
    }
    SUBCASE("alone") {
        require_success({TRACED_RANK, "idle", path});
        ranks = 1;
    }
    check_one_clock(named(slices(), "barrier last"), ranks);
}

TEST_CASE_FIXTURE(ScratchTrace, "a second Runtime adds to the trace") {
    SUBCASE("under the launcher") {
        require_success(command({"run", "-n", "2", "--trace", path, TRACED_RANK, "twice"}));
    }
    SUBCASE("with the coordinator in rank 0") { CHECK(run_by_hand(2, path, "twice").error.empty()); }
    std::set<int> processes;
    for (const Shown& slice : named(slices(), "barrier last")) processes.insert(slice.pid);
    CHECK(processes.size() == 4);
}

TEST_CASE_FIXTURE(ScratchTrace, "the trace is whole although ranks 0 and 1 leave early, each with the coordinator") {
    std::string prelude;
    int first_traced = 0;
    SUBCASE("all ranks trace") {}
    SUBCASE("the coordinators' ranks do not trace") {
        prelude = "[ $rank -ge 2 ] || unset TUTTI_TRACE";
        first_traced = 2;
    }
    const Outcome outcome = run_by_hand(4, path, "leave", prelude);
    CHECK(std::ranges::count(lines(outcome.out), "status 0") == 4);
    CHECK(outcome.error == "");
    const std::vector<Shown> all = slices();
    CHECK(std::ranges::all_of(all, [](const Shown& slice) { return slice.end >= 0; }));
    for (int rank = first_traced; rank < 4; ++rank) {
        const std::size_t steps = 20 * std::min(rank + 1, 3);
        CHECK(count_of(all, "barrier step", rank) == steps);
        CHECK(count_of(all, "turn", rank) == 50 * steps);
    }
}

TEST_CASE_FIXTURE(ScratchTrace, "the survivors' trace is whole although rank 0 and then rank 1 are killed") {
    const Outcome outcome = run_by_hand(4, path, "die");
    CHECK(std::ranges::count(lines(outcome.out), "status 0") == 2);
    CHECK_FALSE(contains(outcome.error, "trace"));
    const std::vector<Shown> all = slices();
    for (const int rank : {2, 3}) {
        CHECK(count_of(all, "barrier step", rank) == 60);
        CHECK(count_of(all, "turn", rank) == 3000);
    }
    CHECK(run(command({"trace", path})).status == 0);
}

TEST_CASE_FIXTURE(ScratchTrace, "a successor whose clock differs by days tells the time of the first coordinator") {
    const bool has_time_namespaces = shell("unshare --time --fork --monotonic 5 true").status == 0;
    SKIP_IF(!has_time_namespaces);
    run_by_hand(3, path, "stay", "wrapper=\"unshare --time --fork --monotonic $((rank * 100000))\"");
    const std::vector<Shown> steps = named(slices(), "barrier step");
    REQUIRE(steps.size() == 20 + 40 + 40);
    CHECK(std::ranges::max(steps, {}, &Shown::end).end < 600e6);
}

TEST_CASE_FIXTURE(ScratchTrace, "a disk that takes nothing for long costs the job no rank and no event") {
    const Outcome outcome = run_by_hand(2, path, "disk", "export TUTTI_LIVENESS=1s");
    CHECK(contains(outcome.out, "the disk is stuck"));
    CHECK(std::ranges::count(lines(outcome.out), "status 0") == 2);
    CHECK(outcome.error == "");
    CHECK(named(slices(), "barrier step").size() == 60);
}

TEST_CASE_FIXTURE(ScratchTrace, "a forked child records nothing") {
    require_success(command({"run", "-n", "2", "--trace", path, TRACED_RANK, "fork"}));
    CHECK(named(slices(), "parent").size() == 2);
    CHECK(named(slices(), "child").empty());
}

TEST_CASE_FIXTURE(ScratchTrace, "the summary counts a receive from any rank, and passes over one that was withdrawn") {
    require_success(command({"run", "-n", "2", "--trace", path, TRACED_RANK, "any"}));
    CHECK(named(slices(), "receive_value").size() == 4);
    CHECK(contains(text(), R"("from":1,"bytes":4)"));
    const std::string summary = run(command({"trace", path})).out;
    INFO(summary);
    CHECK(contains(summary, "receive_value"));
    CHECK_FALSE(contains(summary, "cancelled"));
}

TEST_CASE_FIXTURE(ScratchTrace, "a call with a bad argument is in the trace") {
    CHECK(run(command({"run", "-n", "1", "--trace", path, TRACED_RANK, "err"})).status == 1);
    CHECK(contains(run(command({"trace", path})).out, "Failed on rank 0: send"));
}

TEST_CASE_FIXTURE(ScratchTrace, "a name that the job does not use is warned of") {
    const Outcome outcome = run(command({"run", "-n", "2", "--trace", path, TRACED_RANK, "idle", path + "2"}));
    CHECK(contains(outcome.error, "2\", but the job's is"));
}

TEST_CASE_FIXTURE(ScratchTrace, "a trace replaces a trace, and no other file") {
    const Words words = command({"run", "-n", "1", "--trace", path, "true"});
    require_success(words);
    require_success(words);
    std::ofstream(path) << "precious";
    const Outcome outcome = run(words);
    CHECK(outcome.status != 0);
    CHECK(contains(outcome.error, "which is not a trace"));
    CHECK(text() == "precious");
}

TEST_CASE_FIXTURE(ScratchTrace, "an earlier trace outlives a start that fails, and the next job replaces it whole") {
    require_success(command({"run", "-n", "2", "--trace", path, TRACED_RANK, "twice"}));
    const std::string earlier = text();
    for (const Words& words : {
             command({"run", "-n", "2", "--trace", path, "./mistyped"}),
             job({"-n", "2", "--trace", path}, "./mistyped"),
             job({"-n", "2", "--trace", path}, "TUTTI_LANES=$((TUTTI_RANK + 1)) '" TRACED_RANK "' idle"),
             on_hosts("down", {"--trace", path, TRACED_RANK, "idle"}),
         }) {
        CAPTURE(words.back());
        CHECK(run(words).status != 0);
        CHECK(text() == earlier);
    }
    require_success(command({"run", "-n", "1", "--trace", path, TRACED_RANK, "idle"}));
    CHECK(named(slices(), "barrier last").size() == 1);
}

TEST_CASE("a sink may end the process") { CHECK(run({TRACED_RANK, "exit"}).status == 7); }

TEST_CASE("a trace that cannot be written is refused at the start") {
    const std::string message = "cannot write the trace \"/no/such/folder\"";
    check_refused(run(command({"run", "-n", "2", "--trace", "/no/such/folder", "echo", "ran"})), 1, message);
    check_refused(run(command({"run", "-n", "2", "--trace", "", "echo", "ran"})), 2, "--trace takes");
    for (const Words& words : {command({"run", "-n", "2", TRACED_RANK, "idle", "/no/such/folder"}),
                               Words{TRACED_RANK, "idle", "/no/such/folder"}}) {
        const Outcome outcome = run(words);
        CHECK(outcome.status == 1);
        CHECK(contains(outcome.error, message));
    }
}
