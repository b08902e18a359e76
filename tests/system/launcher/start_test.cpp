// What a rank starts with, and what is refused before any does.
#include <doctest/doctest.h>

#include "support/process.hpp"

using namespace tutti::test;

TEST_CASE("each rank is told its place") {
    const Outcome outcome = run(job({"-n", "3"}, "echo $TUTTI_RANK $TUTTI_SIZE $TUTTI_LOCAL_RANK"));
    CHECK(outcome.status == 0);
    CHECK(outcome.error.empty());
    CHECK(sorted_lines(outcome.out) == Words{"0 3 0", "1 3 1", "2 3 2"});
    CHECK(nothing_left());
}

TEST_CASE("virtual hosts are filled in order, and kept on loopback") {
    const Outcome outcome = run(job({"-n", "4", "--virtual-hosts", "3,1"},
                                    "echo $TUTTI_RANK $TUTTI_VIRTUAL_HOST $TUTTI_LOCAL_RANK $UCX_NET_DEVICES"));
    CHECK(sorted_lines(outcome.out) == Words{"0 0 0 lo", "1 0 1 lo", "2 0 2 lo", "3 1 0 lo"});
}

TEST_CASE("a rank inherits the environment, but not the place of an outer job") {
    const Outcome outcome = shell(
        "export MINE='a b' TUTTI_RANK=7 TUTTI_VIRTUAL_HOST=2; unset HWLOC_PLUGINS_PATH;"
        "$TUTTI run -n 2 env | grep -E '^(MINE|TUTTI_RANK|TUTTI_VIRTUAL_HOST|HWLOC_PLUGINS_PATH)='");
    CHECK(sorted_lines(outcome.out) == Words{"MINE=a b", "MINE=a b", "TUTTI_RANK=0", "TUTTI_RANK=1"});
}

TEST_CASE("the words after the program reach it untouched") {
    const Words arguments{"-n", "3", "--help", "--", "", "a b", "[x,y]", "++", "run", "--grace=x", "-", "--", "$HOME"};
    for (Words words : {Words{"run", "-n", "1"}, Words{"run", "-n1", "--"}, Words{"run", "--no-bind", "--ranks=1"}}) {
        words.insert(words.end(), {"printf", "%s\\n"});
        words.insert(words.end(), arguments.begin(), arguments.end());
        CHECK(lines(run(command(words)).out) == arguments);
    }
}

TEST_CASE("rank 0 alone reads stdin") {
    Process process(job({"-n", "3"}, "echo $TUTTI_RANK:$(cat)"));
    process.await_out(":\n", 2);
    process.type("hello");
    CHECK(sorted_lines(process.finish().out) == Words{"0:hello", "1:", "2:"});
}

TEST_CASE("ranks start with no signal ignored or blocked") {
    const Outcome outcome =
        shell("trap '' INT HUP PIPE CHLD; exec $TUTTI run -n 1 grep -E 'Sig(Blk|Ign)' /proc/self/status");
    CHECK(outcome.status == 0);
    REQUIRE(lines(outcome.out).size() == 2);
    // Signals 32 and 33 are the C library's own.
    for (const std::string& line : lines(outcome.out))
        CHECK((std::stoull(line.substr(8), nullptr, 16) & ~(3ULL << 31)) == 0);
}

TEST_CASE("ranks get the user's descriptors, and none of the launcher's") {
    const Outcome outcome = shell("$TUTTI run -n 2 ls /proc/self/fd 9</dev/null | sort -u");
    CHECK(lines(outcome.out) == Words{"0", "1", "2", "3", "9"});  // 3 is the folder that ls reads
}

TEST_CASE("a job runs with its standard streams closed") {
    CHECK(shell("$TUTTI run -n 2 echo lost <&- >&- 2>&-").status == 0);
    CHECK(shell("$TUTTI run -n 2 '" TROUBLED_RANK "' <&- >&- 2>&-").status == 0);
}

TEST_CASE("the launcher raises its own soft limit on descriptors, and not the ranks'") {
    const Outcome outcome = shell("ulimit -Sn 40; $TUTTI run -n 50 sh -c 'ulimit -Sn'");
    CHECK(outcome.status == 0);
    CHECK(lines(outcome.out) == Words(50, "40"));
}

TEST_CASE("a program that cannot run gets one message") {
    check_refused(run(command({"run", "-n", "3", "./no-such-program"})), 127, "\"./no-such-program\": no such file");
    check_refused(run(command({"run", "-n", "3", "no-such-program"})), 127, "not found in PATH");
    check_refused(run(command({"run", "-n", "3", "/etc/passwd"})), 126, "Permission denied");
    check_refused(run(command({"run", "-n", "3", "/"})), 126, "cannot run \"/\"");
}

TEST_CASE("a bad command line gets one message, and starts nothing") {
    const auto refused = [](const Words& options, const std::string& message) {
        check_refused(run(job(options, "echo started")), 2, message);
    };
    refused({}, "--ranks is required");
    for (const char* size : {"0", "-1", "1025", "99999999999", "two", "2x"}) refused({"-n", size}, "from 1 to 1024");
    refused({"-n", "4", "--virtual-hosts", "2,1"}, "add up to 3, but -n is 4");
    refused({"-n", "4", "--virtual-hosts", "4,0"}, "each needs at least 1");
    refused({"-n", "4", "--virtual-hosts", "3,1,"}, "sizes such as 3,1");
    for (const char* time : {"-1", "soon", "1.2.3", "1e99"}) refused({"-n", "1", "--grace", time}, "--grace takes");
    refused({"-n", "1", "--tag"}, "no option \"--tag\"");
    check_refused(run(command({"run", "-n", "2"})), 2, "a program to run is needed");
    check_refused(run(command({"walk"})), 2, "no command \"walk\"");
    check_refused(run(command({})), 2, "a command is needed");
}

TEST_CASE("an unknown option is named, whatever else is amiss") {
    for (const char* words : {"", "run", "run -n 2", "bench", "doctor", "trace"}) {
        for (const char* rest : {" --bogus", " --bogus 3"})
            check_refused(shell(std::string("$TUTTI ") + words + rest), 2, "there is no option \"--bogus\"");
    }
}

TEST_CASE("a bad setting gets one message, and starts nothing") {
    check_refused(shell("TUTTI_TIMEOUT=soon $TUTTI run -n 3 echo started"), 2, "TUTTI_TIMEOUT");
}

TEST_CASE("a hard limit on descriptors that is too low gets one message, and starts nothing") {
    check_refused(shell("ulimit -n 40; $TUTTI run -n 50 echo started"), 1, "ulimit -Hn");
}
