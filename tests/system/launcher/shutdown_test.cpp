// How a job ends. Ranks that sleep for ten minutes outlast the tests' time-outs, so only the launcher can end them.
#include <doctest/doctest.h>

#include <algorithm>
#include <csignal>

#include "support/process.hpp"

using namespace tutti::test;

namespace {

/// Leaves a child, and a daemon that ignores TERM, which says "ready".
const std::string breed = "sleep 600 & (setsid sh -c 'trap \"\" TERM; echo ready; exec sleep 600' &);";

/// Rank 0 fails once it has read a line, and the others run `script`.
std::string fail_on_cue(const std::string& script) { return "[ $TUTTI_RANK = 0 ] && read cue && exit 3;" + script; }

}  // namespace

TEST_CASE("the launcher names a failed rank and exits with its status") {
    const Outcome outcome = run(job({"-n", "3"}, "[ $TUTTI_RANK != 1 ] || exit 42"));
    CHECK(outcome.status == 42);
    CHECK(outcome.error == "tutti: rank 1 exited with status 42\n");
}

TEST_CASE("a killed rank gives 128 plus its signal, and ranks that the launcher ends are not blamed") {
    const Outcome outcome = run(job({"-n", "3", "--grace", "50ms"}, "[ $TUTTI_RANK = 2 ] && kill -9 $$; sleep 600"));
    CHECK(outcome.status == 128 + SIGKILL);
    CHECK(outcome.error ==
          "tutti: rank 2 was killed by signal 9 (Killed); the launcher ended 2 other ranks when the grace of 50 ms ran "
          "out (--grace)\n");
    CHECK(nothing_left());
}

TEST_CASE("the others may report during the grace, which ends when they have") {
    Process process(job({"-n", "2", "--grace", "600"},
                        "[ $TUTTI_RANK = 1 ] && echo $$ && exit 3; read cue; echo reported; exit 4"));
    const pid_t failed = std::stoi(process.await_out("\n"));
    REQUIRE(eventually([&] { return ::kill(failed, 0) != 0; }));
    process.type("\n");
    const Outcome outcome = process.finish();
    CHECK(contains(outcome.out, "reported"));
    CHECK(outcome.status == 3);
    CHECK(outcome.error == "tutti: rank 1 exited with status 3\n");
}

TEST_CASE("TERM follows the grace, and KILL follows TERM") {
    Process process(job({"-n", "2", "--grace", "0.05"},
                        fail_on_cue("trap 'echo term' TERM; echo ready; while :; do sleep 600 & wait; done")));
    process.await_out("ready");
    process.type("\n");
    const Outcome outcome = process.finish();
    CHECK(outcome.out == "ready\nterm\n");
    CHECK(outcome.status == 3);
    CHECK(nothing_left());
}

TEST_CASE("INT, TERM and HUP reach each rank once, and end the job") {
    for (const int signal : {SIGINT, SIGTERM, SIGHUP}) {
        CAPTURE(signal);
        Process process(job({"-n", "2", "--grace", "600"}, "trap 'echo caught; exit 0' " + std::to_string(signal) +
                                                               "; echo ready; while :; do sleep 0.05; done"));
        process.await_out("ready", 2);
        ::kill(-process.id(), signal);
        const Outcome outcome = process.finish();
        CHECK(outcome.out == "ready\nready\ncaught\ncaught\n");
        CHECK(outcome.status == 128 + signal);
        CHECK(contains(outcome.error, "the job was ended by signal"));
        CHECK(!contains(outcome.error, "grace"));
        CHECK(nothing_left());
    }
}

TEST_CASE("the last line tells when the grace cuts off a program whose script has ended") {
    Process process(job({"-n", "1", "--grace", "0"}, "(trap '' TERM; echo ready; exec sleep 600) & wait"));
    process.await_out("ready");
    ::kill(process.id(), SIGTERM);
    check_ending(process.finish(), 128 + SIGTERM,
                 "the job was ended by signal 15 (Terminated); the launcher ended the ranks' remaining processes when "
                 "the grace of 2 s ran out (--grace)");
}

TEST_CASE("under nohup a hang-up ends nothing") {
    Words words = job({"-n", "1"}, "echo ready; read cue; sleep 0.1; echo done");
    words.insert(words.begin(), "nohup");
    Process process(words);
    process.await_out("ready");
    ::kill(process.id(), SIGHUP);
    const Outcome outcome = process.finish();
    CHECK(outcome.status == 0);
    CHECK(outcome.out == "ready\ndone\n");
}

TEST_CASE("Ctrl-C reaches each rank, and a second one kills at once") {
    Process process(
        job({"-n", "2", "--grace", "600"}, "trap 'echo caught' INT; echo ready; while :; do sleep 0.05; done"),
        Process::Streams::terminal);
    process.await_out("ready", 2);
    process.type("\x03");
    process.await_out("caught", 2);
    process.type("\x03");
    CHECK(process.finish().status == 128 + SIGINT);
    CHECK(nothing_left());
}

TEST_CASE("Ctrl-Z stops the whole job") {
    Process terminal({"bash", "-mc",
                      "$TUTTI run -n 2 sh -c 'echo $$; echo $PPID; echo ready; exec sleep 600';"
                      "echo suspended; read action; eval $action"},
                     Process::Streams::terminal);
    std::vector<pid_t> processes;
    for (const std::string& line : lines(terminal.await_out("ready\r\n", 2))) {
        if (!line.starts_with("ready")) processes.push_back(std::stoi(line));
    }
    const auto all_are = [&](char state) {
        return eventually(
            [&] { return std::ranges::all_of(processes, [&](pid_t id) { return state_of(id) == state; }); });
    };
    terminal.type("\x1a");
    terminal.await_out("suspended");
    CHECK(all_are('T'));

    SUBCASE("and fg resumes it") {
        terminal.type("fg\n");
        CHECK(all_are('S'));
        terminal.type("\x03");
    }
    SUBCASE("and it can be killed while stopped") { terminal.type("kill -9 %1\n"); }
    terminal.finish();
    CHECK(eventually(nothing_left));
}

TEST_CASE("what ranks leave running is ended with the job") {
    Process process(job({"-n", "2"}, breed + "read cue; true"));
    process.await_out("ready", 2);
    CHECK(process.finish().status == 0);
    CHECK(nothing_left());
}

TEST_CASE("no descendant outlives a launcher that gets SIGKILL") {
    Process process(job({"-n", "2"}, "echo $PPID >&2;" + breed + "sleep 600"));
    process.await_out("ready", 2);
    SUBCASE("the process") { ::kill(process.id(), SIGKILL); }
    SUBCASE("its process group") { ::kill(-process.id(), SIGKILL); }
    SUBCASE("its supervisor") { ::kill(std::stoi(process.await_error("\n")), SIGKILL); }
    CHECK(process.wait() == 128 + SIGKILL);
    CHECK(eventually(nothing_left));
}

TEST_CASE("a child that the launcher inherited is not the job's") {
    const Outcome outcome = shell("exec > >(cat; echo survived); exec $TUTTI run -n 1 echo hello");
    CHECK(outcome.out == "hello\nsurvived\n");
    CHECK(eventually(nothing_left));
}
