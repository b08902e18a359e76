// --min-ranks and --respawn. Ranks that are scripts never join the job, so their replacements are never admitted.
#include <doctest/doctest.h>

#include <algorithm>
#include <csignal>

#include "support/process.hpp"

using namespace tutti::test;

namespace {

/// Rank 0 finishes well once stdin is closed.
const std::string first_waits = "[ $TUTTI_RANK != 0 ] || exec cat;";

Outcome run_troubled(const std::string& min_ranks, const Words& arguments) {
    Words words = command({"run", "-n", "3", "--min-ranks", min_ranks, "--grace", "600", TROUBLED_RANK});
    words.insert(words.end(), arguments.begin(), arguments.end());
    return run(words);
}

}  // namespace

TEST_CASE("a job goes on while enough ranks live, and says at once which has failed") {
    Process process(job({"-n", "4", "--min-ranks", "2", "--grace", "0"},
                        first_waits + "case $TUTTI_RANK in 1) kill -9 $$;; 2) exit 3;; esac"));
    process.await_error("tutti: rank 1 was killed by signal 9 (Killed); that leaves ");
    process.await_error("tutti: rank 2 exited with status 3; that leaves ");
    const Outcome outcome = process.finish();
    CHECK(lines(outcome.error).size() == 3);
    check_ending(outcome, 0, "the job finished without ranks 1-2");
}

TEST_CASE("a job with too few ranks is ended, and says why") {
    Process process(job({"-n", "3", "--min-ranks", "2", "--grace", "0"},
                        "case $TUTTI_RANK in 0) read cue; kill -9 $$;; 1) exit 3;; esac; exec sleep 600"));
    process.await_error("that leaves 2 ranks\n");
    check_ending(process.finish(), 128 + SIGKILL,
                 "rank 0 was killed by signal 9 (Killed); the job needed 2 ranks (--min-ranks); the launcher ended 1 "
                 "other rank when the grace of 0 ms ran out (--grace)");
}

TEST_CASE("a job that loses no rank says nothing") {
    const Outcome outcome = run(command({"run", "-n", "3", "--min-ranks", "1", "--respawn", "256", TROUBLED_RANK}));
    CHECK(outcome.error == "");
    CHECK(outcome.status == 0);
}

TEST_CASE("a failure that the survivors have handled is forgiven") {
    check_ending(run_troubled("2", {"crash", "caught"}), 0, "the job finished without rank 1");
    check_ending(run_troubled("2", {"linger", "caught"}), 0, "the job finished without rank 1");
}

TEST_CASE("survivors that fail too make the job fail, for the first cause") {
    check_ending(run_troubled("1", {"crash"}), 128 + SIGKILL,
                 "rank 1 was killed by signal 9 (Killed); the job needed 1 rank (--min-ranks)");
    const Outcome outcome = run_troubled("1", {"crash", "caught-by-0"});
    CAPTURE(outcome.error);
    CHECK(lines(outcome.error).back().starts_with("tutti: rank 2 exited with status 1, after this error: "));
    CHECK(outcome.status == 1);
}

TEST_CASE("the error of a rank that has done all its collectives is the job's") {
    check_ending(run_troubled("2", {"last"}), 7,
                 "rank 1 exited with status 7; no other rank missed it, so none has made up for that");
}

TEST_CASE("a job whose start has failed does not go on") {
    const Outcome outcome = run(job({"-n", "3", "--min-ranks", "1", "--grace", "600"},
                                    "[ $TUTTI_RANK = 1 ] && exit 5; exec '" TROUBLED_RANK "'"));
    CHECK(contains(outcome.error, "the job cannot start"));
    check_ending(outcome, 5, "rank 1 exited with status 5");
}

TEST_CASE("nothing is respawned after a failed start") {
    const Outcome outcome =
        run(job({"-n", "2", "--min-ranks", "1", "--respawn", "3", "--grace", "0", "-x", "TUTTI_STARTUP_TIMEOUT=200ms"},
                "[ $TUTTI_RANK = 1 ] && exec sleep 600; exec '" TROUBLED_RANK "'"));
    CAPTURE(outcome.error);
    CHECK(!contains(outcome.error, "replace"));
    CHECK(contains(lines(outcome.error).back(), "the job cannot start: rank 1 did not join"));
    CHECK(outcome.status == 1);
}

TEST_CASE("replacements take the first rank's place until they run out") {
    Process process(job({"-n", "3", "--virtual-hosts", "1,2", "--min-ranks", "2", "--respawn", "2"},
                        first_waits + "[ $TUTTI_RANK = 1 ] || { echo $TUTTI_RANK/$TUTTI_SIZE ${TUTTI_REPLACES-none} "
                                      "$TUTTI_LOCAL_RANK $TUTTI_VIRTUAL_HOST; exit 3; }"));
    process.await_error("rank 4 exited");
    const Outcome outcome = process.finish();
    CHECK(lines(outcome.out) == Words{"2/3 none 1 1", "3/3 2 1 1", "4/3 2 1 1"});
    CHECK(lines(outcome.error) ==
          Words{"tutti: rank 2 exited with status 3; that leaves 2 ranks, and rank 3 will replace it",
                "tutti: rank 3 exited with status 3; that leaves 2 ranks, and rank 4 will replace it",
                "tutti: rank 4 exited with status 3; that leaves 2 ranks", "tutti: the job finished without rank 2"});
    CHECK(outcome.status == 0);
}

TEST_CASE("a replacement is bound as its rank was, and is ended if it is never admitted") {
    const auto replace = [](const Words& options) {
        Process process(job(options, first_waits + "grep Cpus_allowed_list /proc/$$/status;"
                                                   "[ $TUTTI_RANK = 1 ] && exit 3; exec sleep 600"));
        const Words masks = lines(process.await_out("\n", 2));
        CHECK(masks.at(0) == masks.at(1));
        return process.finish();
    };
    check_ending(replace({"-n", "2", "--respawn", "1", "--min-ranks", "1"}), 0, "the job finished without rank 1");
    check_ending(replace({"-n", "2", "--respawn", "1"}), 3,
                 "rank 1 exited with status 3; the job needed 2 ranks (--min-ranks), and never admitted rank 2");
}

TEST_CASE("a replacement starts on its rank's host") {
    Process process(on_hosts("localhost,a:2,b",
                             {"--min-ranks", "3", "--respawn", "1", "sh", "-c",
                              first_waits + "case $TUTTI_RANK in 2) exit 3;; 4) echo $TUTTI_REPLACES $TUTTI_LOCAL_RANK "
                                            "$PRETEND_HOST; exec sleep 600;; esac"}));
    CHECK(process.await_out("\n") == "2 1 a\n");
    check_ending(process.finish(), 0, "the job finished without rank 2");
}

TEST_CASE("the ranks of a lost host are replaced together, on a host that lives") {
    Process process(on_hosts("a,b:2", {"--min-ranks", "3", "--respawn", "2", "sh", "-c",
                                       first_waits + "case $TUTTI_RANK in 2) kill -9 $PPID;; [34]) echo $TUTTI_RANK "
                                                     "$TUTTI_REPLACES $TUTTI_LOCAL_RANK $PRETEND_HOST;; esac; "
                                                     "exec sleep 600"}));
    CHECK(sorted_lines(process.await_out("\n", 2)) == Words{"3 1 0 a", "4 2 1 a"});
    const Outcome outcome = process.finish();
    CAPTURE(outcome.error);
    CHECK(outcome.error.ends_with("(host b); the job needed 3 ranks (--min-ranks), and never admitted ranks 3-4\n"));
    CHECK(outcome.status == 1);
    CHECK(eventually(nothing_left));
}

TEST_CASE("a silent rank is killed with its process group, on whatever host") {
    Process process(on_hosts("localhost,a,b", {"--min-ranks", "2", "-x", "TUTTI_LIVENESS=2s", "sh", "-c",
                                               "[ $TUTTI_RANK = 1 ] && (sleep 600 & echo $! $$);"
                                               "'" TROUBLED_RANK "' freeze caught;" +
                                                   first_waits}));
    const std::string ids = process.await_out("\n");
    process.await_error("tutti: rank 1 gave no sign of life for 2 s (host a); that leaves 2 ranks\n");
    for (const pid_t id : {std::stoi(ids), std::stoi(ids.substr(ids.find(' ')))})
        CHECK(eventually([&] { return state_of(id) == '?'; }));
    check_ending(process.finish(), 0, "the job finished without rank 1");
}

TEST_CASE("signals cause no respawn") {
    Process process(job({"-n", "3", "--min-ranks", "1", "--respawn", "9", "--grace", "1"},
                        "[ $TUTTI_RANK = 1 ] && trap '' INT; echo started; exec sleep 600"),
                    Process::Streams::terminal);
    process.await_out("started", 3);
    process.type("\x03");
    const Outcome outcome = process.finish();
    CAPTURE(outcome.out);
    CHECK(std::ranges::count(lines(outcome.out), "started\r") == 3);
    CHECK(
        outcome.out.ends_with("tutti: the job was ended by signal 2 (Interrupt); the launcher ended 1 rank when the "
                              "grace of 1 s ran out (--grace)\r\n"));
    CHECK(outcome.status == 128 + SIGINT);
}

TEST_CASE("a reader that leaves ends a job that could respawn") {
    const Outcome outcome = shell("set -o pipefail; $TUTTI run -n 2 --min-ranks 1 --respawn 9 yes | head -n 1");
    CHECK(outcome.error == "");
    CHECK(outcome.status == 128 + SIGPIPE);
}

TEST_CASE("unusable limits are refused") {
    for (const std::string count : {"0", "3", "-1", "some"})
        check_refused(run(job({"-n", "2", "--min-ranks", count}, "echo")), 2, "--min-ranks ");
    for (const std::string count : {"257", "-1", "1.5"})
        check_refused(run(job({"-n", "2", "--respawn", count}, "echo")), 2, "--respawn takes a number from 0 to 256");
}
