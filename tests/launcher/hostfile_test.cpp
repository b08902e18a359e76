// Lists of hosts, seen through `--dry-run`.
#include <doctest/doctest.h>

#include "launcher/process.hpp"

using namespace tutti::test;

namespace {

/// `format` is printf's, so that it can hold any byte.
Outcome dry_run_of_file(const std::string& format) {
    return run({"sh", "-c", R"(printf -- "$0" | "$TUTTI" run --dry-run --hostfile /dev/stdin true)", format});
}

Outcome dry_run_with(Words options) {
    options.insert(options.begin(), "--dry-run");
    return run(job(options, "echo started"));
}

}  // namespace

TEST_CASE("a dry run prints each rank and its host, filling the slots in order") {
    CHECK(dry_run_with({"--hosts", "a:2,b,a"}).out == "0 a\n1 a\n2 b\n3 a\n");
    CHECK(dry_run_with({"--hosts", "a:2,b:2,c:2", "-n", "3"}).out == "0 a\n1 a\n2 b\n");
    CHECK(dry_run_with({"--hosts", "[::1]:2, me@a.b-c_d,10.0.0.1:1"}).out ==
          "0 ::1\n1 ::1\n2 me@a.b-c_d\n3 10.0.0.1\n");
    CHECK(dry_run_with({"-n", "2"}).out == "0 localhost\n1 localhost\n");
}

TEST_CASE("a hostfile means the same however it is written") {
    for (const char* text : {
             "a slots=2\nb slots=1\n",
             "a:2\nb",
             "a\na\nb\n",
             "a\nA\nb\n",
             "a slots=2 max_slots=4\nb max-slots=8 slots=1\n",
             "a max_slots=2\nb\n",
             "# racks\n\n  a\tSlots = 2 # new\n \t\nb\tSLOTS\t=1\tMax-Slots= 1#old\n",
             "\357\273\277a slots=2\r\n\r\nb\r\n",
             "# old Mac\ra:2\rb\r",
         }) {
        CAPTURE(text);
        CHECK(dry_run_of_file(text).out == "0 a\n1 a\n2 b\n");
    }
    CHECK(dry_run_of_file("[::1]:2\nfd00::1:2 slots=1\nfd00::3\n").out == "0 ::1\n1 ::1\n2 fd00::1:2\n3 fd00::3\n");
}

TEST_CASE("a bad line of a hostfile is named, with the cause") {
    const auto refused = [](const std::string& line, const std::string& cause) {
        CAPTURE(line);
        const Outcome outcome = dry_run_of_file("good\r\n\n" + line + "\n");
        check_refused(outcome, 2, cause);
        CHECK(contains(outcome.error, "/dev/stdin:3: "));
    };
    for (const char* line : {"a slots=0", "a slots=-1", "a slots=two", "a slots=", "a slots=1.5", "a:", "a:2:3",
                             "a:1025", "a:99999999999999999999", "a max_slots=0"}) {
        refused(line, "a number of slots is from 1 to 1024");
    }
    for (const char* line : {"a b", "a 2", "a slots", "a slots 2", "a cpus=2", "a =2"})
        refused(line, "may follow a host");
    for (const char* line :
         {"-oProxyCommand=x", "-v", "me@-v", "-l@a", "a;b", "$(a)", "a,b", "slots=2", ":2", "[::1]2"}) {
        refused(line, "is not a host");
    }
    refused(std::string(256, 'a'), "is not a host");
    refused("a:2 slots=2", "given twice");
    refused("a slots=3 max_slots=2", "more than max_slots=2");
    refused("[::1:2", "has no \"]\"");
    refused("[-v]", "not an IPv6 address");
    refused("fd00::1:2", "write [fd00::1:2] or [fd00::1]:2");
    refused("a\\0", "UTF-16");
}

TEST_CASE("a hostfile that is empty, missing or endless is refused") {
    check_refused(dry_run_of_file("# nothing\n"), 2, "names no host");
    check_refused(dry_run_with({"--hostfile", "/no/such/file"}), 2, "No such file");
    check_refused(dry_run_with({"--hostfile", "/"}), 2, "Is a directory");
    check_refused(dry_run_with({"--hostfile", "/dev/zero"}), 2, "limit of 1 MiB");
}

TEST_CASE("unusable options for hosts are refused") {
    check_refused(dry_run_with({"--hosts", "a:2,b", "-n", "4"}), 2, "-n is 4, but the hosts have 3 slots");
    check_refused(dry_run_with({"--hosts", "a:1000,b:1000"}), 2, "say how many with -n");
    check_refused(dry_run_with({"--hosts", "a,,b"}), 2, "a host is missing");
    check_refused(dry_run_with({"--hosts=-oProxyCommand=x"}), 2, "is not a host");
    check_refused(dry_run_with({"--hosts", "a", "--virtual-hosts", "1"}), 2, "excludes");
    check_refused(dry_run_with({"--hosts", "a", "--ssh", "ssh $(id)"}), 2, "--ssh takes");
    check_refused(dry_run_with({"--hosts", "a", "--ssh", " "}), 2, "--ssh takes");
    check_refused(dry_run_with({"--hosts", "a", "--rendezvous", "a"}), 2, "--rendezvous");
    check_refused(dry_run_with({"-n", "2", "--rendezvous", "a:1"}), 2, "needs --hosts");
    check_refused(dry_run_with({"-n", "1", "-x", "NO_SUCH_VARIABLE"}), 2, "is not set");
    check_refused(dry_run_with({"-n", "1", "-x", "=1"}), 2, "the name is missing");
    check_refused(dry_run_with({"-n", "1", "-x", "TUTTI_KEY=secret"}), 2, "export TUTTI_KEY");
}
