// Lists of hosts, seen through `--dry-run`.
#include <doctest/doctest.h>

#include "support/process.hpp"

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
             "a cpu=2\nb CPU=1\n",
             "a\302\240slots=2\302\240\n\302\240b\n",
             "a:2,b\n",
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

TEST_CASE("Slurm's host lists are expanded") {
    const auto expands = [](const std::string& list, const std::string& hosts) {
        CAPTURE(list);
        for (const Outcome& outcome : {dry_run_with({"--hosts", list}), dry_run_of_file(list + "\n")}) {
            std::string found;
            for (const std::string& line : lines(outcome.out)) found += line.substr(line.find(' '));
            CHECK(found == " " + hosts);
        }
    };
    expands("n[001,003-004]", "n001 n003 n004");
    expands("n[9-10],m[099-100],login", "n9 n10 m099 m100 login");
    expands("r[1-2]-n[3,5].ib", "r1-n3.ib r1-n5.ib r2-n3.ib r2-n5.ib");
    expands("me@n[1-2]:2,[fd00::7]:2,[7::1],[1-2]a", "me@n1 me@n1 me@n2 me@n2 fd00::7 fd00::7 7::1 1a 2a");
    expands("10.0.0.[1,2] slots=2", "10.0.0.1 10.0.0.1 10.0.0.2 10.0.0.2");
    CHECK(dry_run_of_file("n[1-2],m slots=2").out == "0 n1\n1 n1\n2 n2\n3 n2\n4 m\n5 m\n");
    CHECK(dry_run_with({"-n", "1", "--hosts", "n[1-256]-[1-256]"}).out == "0 n1-1\n");
}

TEST_CASE("ranges that are malformed or too large are refused") {
    const auto refused = [](const std::string& list, const std::string& cause) {
        CAPTURE(list);
        check_refused(dry_run_with({"-n", "1", "--hosts", list}), 2, cause);
    };
    for (const char* list :
         {"n[]", "n[3-1]", "n[1-]", "n[-1]", "n[1,,2]", "n[a-c]", "n[1-2-3]", "n[[1]]", "n[1-99999999999999999999]"})
        refused(list, "brackets hold numbers");
    for (const char* list : {"n[0-18446744073709551615]", "n[1-999][1-999][1-999]", "n[1-65536],m[1]"})
        refused(list, "limit of 65536 hosts");
    refused("n[1-9999]" + std::string(300, 'x'), "limit of 255 characters");
    refused("n[1-2", "has no \"]\"");
    for (const char* list : {"n1]", "n[1];id", "[1]@n"}) refused(list, "is not a host");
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
    for (const char* line : {"-oProxyCommand=x", "-v", "me@-v", "-l@a", "a;b", "$(a)", "slots=2", ":2", "[::1]2"}) {
        refused(line, "is not a host");
    }
    refused(std::string(256, 'a'), "is not a host");
    refused("a:2 slots=2", "given twice");
    refused("a cpu=2 slots=2", "given twice");
    refused("a,4", "write HOST:4");
    refused("a,", "a host is missing");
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
