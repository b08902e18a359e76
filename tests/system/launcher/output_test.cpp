#include <doctest/doctest.h>

#include <algorithm>
#include <csignal>

#include "support/process.hpp"
#include "support/sanitizer.hpp"

using namespace tutti::test;

TEST_CASE("stdout and stderr stay apart") {
    const Outcome outcome = run(job({"-n", "2"}, "echo out; echo error >&2"));
    CHECK(outcome.out == "out\nout\n");
    CHECK(outcome.error == "error\nerror\n");
}

TEST_CASE("--tag-output starts each line with its rank") {
    const Outcome outcome = run(job({"-n", "2", "--tag-output"}, R"(printf 'a\n\nb\n'; echo c >&2)"));
    CHECK(sorted_lines(outcome.out) == Words{"[0] ", "[0] a", "[0] b", "[1] ", "[1] a", "[1] b"});
    CHECK(sorted_lines(outcome.error) == Words{"[0] c", "[1] c"});
}

TEST_CASE("a line that is written in pieces comes out whole") {
    const Outcome outcome = run(job({"-n", "3"}, "printf $TUTTI_RANK; sleep 0.2; echo $TUTTI_RANK"));
    CHECK(sorted_lines(outcome.out) == Words{"00", "11", "22"});
}

TEST_CASE("floods on both streams into one pipe lose and cut no line") {
    const Outcome outcome = shell(
        "$TUTTI run -n 3 sh -c 'flood() { yes $(printf %05000d $1) | head -n 500; };"
        "flood 1$TUTTI_RANK & flood 2$TUTTI_RANK >&2; wait' 2>&1");
    const Words all = lines(outcome.out);
    CHECK(all.size() == 3000);
    for (const char* end : {"10", "11", "12", "20", "21", "22"}) {
        CHECK(std::ranges::count(all, std::string(4998, '0') + end) == 500);
    }
}

TEST_CASE("a last line without a newline is kept, and joins no other") {
    CHECK(run(job({"-n", "1"}, "printf end")).out == "end");
    CHECK(sorted_lines(run(job({"-n", "2"}, "printf end$TUTTI_RANK")).out) == Words{"end0", "end1"});
    CHECK(run(job({"-n", "1"}, "printf end >&2; exit 3")).error == "end\ntutti: rank 0 exited with status 3\n");
}

TEST_CASE("a progress bar reaches a pipe as it is drawn") {
    Process process(job({"-n", "1"}, R"(printf '1\r' >&2; read cue; printf 2 >&2; read cue; printf '\r3\r\n' >&2)"));
    process.await_error("1\r");
    process.type("\n");
    process.await_error("2");
    CHECK(process.finish().error == "1\r2\r3\r\n");
}

TEST_CASE("the progress bars of several ranks do not share a line, and leave no empty one") {
    Process process(job({"-n", "3"}, R"(trap 'printf "\r\n"; exit' USR1; printf "\rbar $TUTTI_RANK"
                                        while :; do sleep 0.02; done)"));
    process.await_out("bar", 3);
    ::kill(process.id(), SIGUSR1);
    std::string out = process.finish().out;
    std::erase(out, '\r');
    CHECK(sorted_lines(out) == Words{"bar 0", "bar 1", "bar 2"});
}

TEST_CASE("--tag-output marks each drawing of a progress bar, and leaves CRLF whole") {
    Process process(job({"-n", "1", "--tag-output"}, R"(printf 'a\rb\r'; read cue; printf '\nc\r\n\r\n')"));
    process.await_out("b\r");
    CHECK(process.finish().out == "[0] a\r[0] b\r\n[0] c\r\n[0] \r\n");
}

TEST_CASE("on a terminal, any rank's progress bar is shown") {
    Process process(job({"-n", "2"}, R"([ $TUTTI_RANK = 0 ] || printf '\rbar' >&2; exec sleep 600)"),
                    Process::Streams::terminal);
    CHECK(process.await_out("bar") == "\rbar");
    process.type("\x03");
    CHECK(process.finish().status == 128 + SIGINT);
}

TEST_CASE("an endless line passes a slow reader unchanged, in bounded memory") {
    const Outcome outcome = shell(
        "$TUTTI run -n 1 sh -c 'head -c 150000000 /dev/zero; grep VmHWM /proc/$PPID/status >&2' |"
        "{ sleep 0.5; wc -c; }");
    CHECK(outcome.out == "150000000\n");
    if (!tutti::test::is_sanitized()) CHECK(std::stoi(outcome.error.substr(outcome.error.find(':') + 1)) < 64 * 1024);
}

TEST_CASE("a reader that leaves ends the job quietly, as in any pipeline") {
    const Outcome outcome = shell("$TUTTI run -n 2 yes | head -n 1; exit ${PIPESTATUS[0]}");
    CHECK(outcome.status == 128 + SIGPIPE);
    CHECK(outcome.out == "y\n");
    CHECK(outcome.error.empty());
    CHECK(nothing_left());
}

TEST_CASE("output that cannot be written is an error") {
    const Outcome outcome = shell("$TUTTI run -n 1 echo lost >/dev/full");
    CHECK(outcome.status == 1);
    CHECK(contains(outcome.error, "No space left on device"));
}

TEST_CASE("a stalled stdout holds up neither stderr, nor the shutdown, nor a signal") {
    Process process(job({"-n", "2", "--grace", "0"}, "[ $TUTTI_RANK = 0 ] && exec yes; sleep 0.3; exit 3"));
    process.await_error("rank 1 exited with status 3");
    ::kill(process.id(), SIGTERM);
    CHECK(process.wait() == 3);
    CHECK(nothing_left());
}

TEST_CASE("on a terminal, a rank's C library writes lines at once") {
    Process process(command({"run", "-n", "1", "sed", "s/ping/pong/"}), Process::Streams::terminal);
    process.type("ping\n");
    CHECK(contains(process.await_out("pong\r\n"), "pong\r\n"));
    process.type("\x04");
    CHECK(process.finish().status == 0);
}

TEST_CASE("on a terminal, rank 0 can prompt and read the answer") {
    Process process(job({"-n", "2"}, "[ $TUTTI_RANK = 1 ] && exit; printf 'name? '; read name; echo hello $name"),
                    Process::Streams::terminal);
    process.await_out("name? ");
    process.type("Ada\n");
    CHECK(process.finish().out == "name? Ada\r\nhello Ada\r\n");
}
