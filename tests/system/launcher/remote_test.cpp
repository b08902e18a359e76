// Jobs on several hosts, with a double for ssh and all traffic on loopback. over-sshd has the real one.
#include <doctest/doctest.h>
#include <fmt/format.h>

#include <csignal>

#include "support/process.hpp"

using namespace tutti::test;

namespace {

Words script_on_hosts(const std::string& hosts, const std::string& script, const std::string& grace = "600") {
    return on_hosts(hosts, {"--grace", grace, "sh", "-c", script});
}

/// `script` runs the launcher as "$@".
Outcome wrapped(const std::string& script, Words words) {
    words.insert(words.begin(), {"bash", "-c", script, "bash"});
    return run(words);
}

}  // namespace

TEST_CASE("ranks start on their hosts, and this machine needs no ssh") {
    const Outcome outcome = run(script_on_hosts(
        "a:2,localhost,b,a,127.0.0.1", "echo $TUTTI_RANK/$TUTTI_SIZE $TUTTI_LOCAL_RANK ${PRETEND_HOST:-here}"));
    CHECK(sorted_lines(outcome.out) == Words{"0/6 0 a", "1/6 1 a", "2/6 0 here", "3/6 0 b", "4/6 2 a", "5/6 1 here"});
    CHECK(outcome.error == "");
    CHECK(outcome.status == 0);
    CHECK(nothing_left());
    CHECK(shell("$TUTTI run --ssh false --hosts $(uname -n):2 echo here").out == "here\nhere\n");
}

TEST_CASE("arguments and values arrive unchanged") {
    for (const std::string text : {"", " two  words ", "'", "\"", "\\", "$HOME `id` $(id)", "a\nb\n", "*;&|<>#~!", "-n",
                                   "[a,b]", "{}", "a=b", "%%", "\xff\xfe\x01"}) {
        CAPTURE(text);
        Words words =
            on_hosts("a", {"-x", "NAMED", "-x", "GIVEN=" + text, "sh", "-c",
                           R"(printf '<%s>' "$#" "$1" "$NAMED" "$GIVEN" "$TUTTI_ANY" "${OTHER-unset}")", "sh", text});
        words.insert(words.begin() + 1, {"NAMED=" + text, "TUTTI_ANY=" + text, "OTHER=1"});
        CHECK(run(words).out == fmt::format("<1><{0}><{0}><{0}><{0}><unset>", text));
    }
}

TEST_CASE("a command larger than a pipe arrives whole") {
    const std::string large(100'000, 'x');
    CHECK(run(on_hosts("a", {"echo", large, large})).out == large + ' ' + large + '\n');
}

TEST_CASE("-x sets variables on this machine too, and PATH finds the program") {
    CHECK(run(on_hosts("localhost,a", {"-x", "SEEN=yes", "printenv", "SEEN"})).out == "yes\nyes\n");
    const std::string program = TUTTI_PROGRAM;
    const std::string path = "PATH=" + program.substr(0, program.rfind('/'));
    CHECK(lines(run(on_hosts("localhost,a", {"-x", path, "tutti", "--version"})).out).size() == 2);
}

TEST_CASE("ranks start in the same directory, whatever it and the launcher are called") {
    const Outcome outcome = shell(R"(top=$(mktemp -d); trap 'rm -r "$top"' EXIT; mkdir "$top/it's \$a"; cd "$top"/*
        cp "$TUTTI" .; export LD_LIBRARY_PATH=${TUTTI%/*}/../api TUTTI_INTERFACE=lo
        ./tutti run --ssh "sh -c 'cd / && exec sh -c \"\$1\"'" --hosts a pwd)");
    CAPTURE(outcome.error);
    CHECK(outcome.out.ends_with("/it's $a\n"));
}

TEST_CASE("the key is the same everywhere, new for each job, and on no command line") {
    const std::string script = "echo $TUTTI_KEY; ! echo $TUTTI_KEY | grep -lsFf - /proc/[0-9]*/cmdline | grep .";
    const Words keys = lines(run(script_on_hosts("localhost,a", script)).out);
    REQUIRE(keys.size() == 2);
    CHECK(keys[0].size() == 32);
    CHECK(keys[0] == keys[1]);
    CHECK(lines(run(script_on_hosts("a", script)).out).at(0) != keys[0]);
}

TEST_CASE("remote output is tagged, and keeps its stream") {
    const Outcome outcome = run(on_hosts("a,localhost,b", {"--tag-output", "sh", "-c", "echo out; printf error >&2"}));
    CHECK(sorted_lines(outcome.out) == Words{"[0] out", "[1] out", "[2] out"});
    CHECK(sorted_lines(outcome.error) == Words{"[0] error", "[1] error", "[2] error"});
}

TEST_CASE("a remote progress bar reaches a pipe while it runs") {
    Process process(on_hosts("a", {"--tag-output", "sh", "-c", R"(printf '\rstep 1'; read cue; echo)"}));
    process.await_out("step 1");
    CHECK(process.finish().out == "[0] \r[0] step 1\n");
}

TEST_CASE("a slow reader gets every remote line whole, and one that leaves ends the job") {
    const Words flood = script_on_hosts("a:2,b", "seq -f '%099.0f' 20000");
    CHECK(wrapped(R"("$@" | { sleep 4; grep -cx '[0-9]\{99\}'; })", flood).out == "60000\n");
    const Outcome outcome = wrapped(R"(set -o pipefail; "$@" | head -n 1)", on_hosts("a,b", {"yes"}));
    CHECK(outcome.out == "y\n");
    CHECK(outcome.error == "");
    CHECK(outcome.status == 128 + SIGPIPE);
}

TEST_CASE("a remote rank 0 alone gets stdin") {
    CHECK(sorted_lines(wrapped(R"(seq 100000 | "$@")", script_on_hosts("a:2,b", "echo $TUTTI_RANK $(wc -l)")).out) ==
          Words{"0 100000", "1 0", "2 0"});
}

TEST_CASE("a remote rank 0 prompts on a terminal, and Ctrl-C reaches it") {
    Process process(script_on_hosts("a",
                                    "trap 'echo caught; exit' INT; test -t 1 && printf 'name? '; read name; "
                                    "echo hello $name; while :; do sleep 1; done"),
                    Process::Streams::terminal);
    process.await_out("name? ");
    process.type("you\n");
    process.await_out("hello you");
    process.type("\x03");
    const Outcome outcome = process.finish();
    CHECK(contains(outcome.out, "caught"));
    CHECK(outcome.status == 128 + SIGINT);
}

TEST_CASE("ssh has no terminal to prompt on") {
    const Outcome outcome = Process(on_hosts("prompting", {"true"}), Process::Streams::terminal).finish();
    CHECK(contains(outcome.out, "/dev/tty"));
    CHECK(!contains(outcome.out, "password:"));
    CHECK(outcome.status == 1);
}

TEST_CASE("each host whose ssh fails is named, and no rank starts") {
    const Outcome outcome = run(on_hosts("localhost,down1:2,a,down2,stuck", {"echo", "started"}));
    CHECK(outcome.out == "");
    CHECK(contains(outcome.error, "ssh: connect to host down1: Connection refused\n"));
    CHECK(contains(outcome.error, "tutti: cannot start ranks 1-2 on host down1: ssh exited with status 255\n"));
    check_ending(outcome, 1, "cannot start rank 4 on host down2: ssh exited with status 255");
    CHECK(contains(run(on_hosts("bare", {"true"})).error, "every host needs"));
    check_refused(run(on_hosts("a", {"--ssh", "no-such-ssh", "true"})), 1, "cannot run \"no-such-ssh\"");
}

TEST_CASE("a host whose ssh hangs is named by the start-up time-out") {
    check_ending(run(on_hosts("stuck", {"-x", "TUTTI_STARTUP_TIMEOUT=200ms", "true"})), 1,
                 "cannot start rank 0 on host stuck: it did not come within 200 ms (TUTTI_STARTUP_TIMEOUT)");
}

TEST_CASE("a program that other hosts lack gets one message") {
    check_refused(run(on_hosts("a:2,b", {"./no-such-program"})), 127, "no such file (host ");
}

TEST_CASE("a remote failure is named with its status, and ends the other hosts after the grace") {
    check_ending(run(script_on_hosts("localhost,a,b", "[ $TUTTI_RANK = 2 ] && exit 7; exec sleep 600", "50ms")), 7,
                 "rank 2 exited with status 7 (host b); the launcher ended 2 other ranks when the grace of 50 ms ran "
                 "out (--grace)");
}

TEST_CASE("the first cause is named though its victims are on other hosts") {
    check_ending(run(on_hosts("a,b,c", {"--grace", "600", TROUBLED_RANK, "linger"})), 7,
                 "rank 1 exited with status 7 (host b)");
}

TEST_CASE("a remote rank that ignores TERM is killed, and so is a daemon") {
    Process process(script_on_hosts("a", "trap '' TERM; setsid sleep 600 & echo ready; exec sleep 600", "0"));
    process.await_out("ready");
    ::kill(process.id(), SIGTERM);
    check_ending(process.finish(), 128 + SIGTERM,
                 "the job was ended by signal 15 (Terminated); the launcher ended 1 rank when the grace of 2 s ran out "
                 "(--grace)");
}

TEST_CASE("what a remote rank leaves running is ended with the job") {
    CHECK(run(script_on_hosts("a,b", "setsid sleep 600 &")).status == 0);
    CHECK(nothing_left());
}

TEST_CASE("signals reach the ranks of every host") {
    for (const int signal : {SIGHUP, SIGINT, SIGTERM}) {
        Process process(script_on_hosts("localhost,a,b", "trap 'echo caught; exit' " + std::to_string(signal) +
                                                             "; echo ready; while :; do sleep 1; done"));
        process.await_out("ready", 3);
        ::kill(process.id(), signal);
        const Outcome outcome = process.finish();
        CHECK(sorted_lines(outcome.out) == Words{"caught", "caught", "caught", "ready", "ready", "ready"});
        CHECK(outcome.status == 128 + signal);
    }
}

TEST_CASE("a signal ends a launcher that still waits for a host") {
    Process process(on_hosts("a,stuck", {"true"}));
    process.await_error("connecting");
    ::kill(process.id(), SIGTERM);
    check_ending(process.finish(), 128 + SIGTERM, "the job was ended by signal 15 (Terminated)");
}

TEST_CASE("an ssh that fails at the very end is not taken for success") {
    check_refused(run(on_hosts("dropping", {"true"})), 1, "output from host dropping may be missing");
}

TEST_CASE("a host whose launcher dies is named") {
    const Outcome outcome =
        run(script_on_hosts("localhost,a", "[ $TUTTI_RANK = 1 ] && kill -KILL $PPID; exec sleep 600", "50ms"));
    CHECK(contains(outcome.error, "tutti: rank 1 was lost with its "));
    CHECK(outcome.error.ends_with(
        "(host a); the launcher ended 1 other rank when the grace of 50 ms ran out (--grace)\n"));
    CHECK(outcome.status == 1);
    CHECK(eventually(nothing_left));
}

TEST_CASE("a host whose launcher is stopped is given up") {
    Words words = script_on_hosts("localhost,a", "[ $TUTTI_RANK = 1 ] && kill -STOP $PPID; exec sleep 600", "50ms");
    words.insert(words.begin() + 1, "TUTTI_LIVENESS=1s");
    const Outcome outcome = run(words);
    CAPTURE(outcome.error);
    CHECK(
        contains(outcome.error, "tutti: rank 1 was lost with its launcher: it gave no sign of life for 1 s (host a)"));
    CHECK(outcome.status == 1);
    CHECK(eventually(nothing_left));
}

TEST_CASE("a stopped signal proxy of an agent does not keep the job from ending") {
    const Outcome outcome = run(script_on_hosts("a", "kill -STOP $(cut -d ' ' -f 4 /proc/$PPID/stat)"));
    CHECK(outcome.error == "");
    CHECK(outcome.status == 0);
    CHECK(nothing_left());
}
