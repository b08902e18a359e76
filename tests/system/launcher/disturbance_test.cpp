// Jobs whose ranks reduce in a loop while the test pauses or kills their processes.
#include <doctest/doctest.h>
#include <fmt/format.h>
#include <unistd.h>

#include <algorithm>
#include <chrono>
#include <csignal>
#include <fstream>
#include <sstream>
#include <thread>

#include "support/process.hpp"

using namespace tutti::test;

namespace {

struct Worker {
    pid_t id = 0;
    pid_t supervisor = 0;
};

Worker worker(Process& process, int rank) {
    const std::string greeting = fmt::format("rank {} is ", rank);
    const std::string out = process.await_out(greeting);
    Worker found;
    std::istringstream(out.substr(out.find(greeting) + greeting.size())) >> found.id >> found.supervisor;
    REQUIRE(found.supervisor > 1);
    return found;
}

pid_t proxy_of(pid_t supervisor) {
    std::string skipped;
    pid_t proxy = 0;
    std::ifstream(fmt::format("/proc/{}/stat", supervisor)) >> skipped >> skipped >> skipped >> proxy;
    REQUIRE(proxy > 1);
    return proxy;
}

Outcome finish_through(Process& process, int rank) {
    ::kill(worker(process, rank).id, SIGUSR1);
    return process.finish();
}

/// Three ranks, whose launcher runs in a shell with job control.
Words pausable(const std::string& hosts) {
    Words words = on_hosts(hosts, {"-x", "TUTTI_LIVENESS=2s", TROUBLED_RANK, "loop"});
    words.insert(words.begin(), {"bash", "-mc", R"("$@"; status=$?; [ $status != 148 ] || { read cue; fg; })", "bash"});
    return words;
}

}  // namespace

TEST_CASE("a pause of the whole job for longer than the liveness limit kills nobody") {
    // They are paused together, to save time.
    Process keyed_here(pausable("localhost:3"), Process::Streams::terminal);
    Process keyed_there(pausable("localhost,a,b"), Process::Streams::terminal);
    Process frozen_here(on_hosts("localhost:3", {"-x", "TUTTI_LIVENESS=2s", TROUBLED_RANK, "loop"}));
    Process frozen_there(on_hosts("localhost,a,b", {"-x", "TUTTI_LIVENESS=2s", TROUBLED_RANK, "loop"}));
    const auto all = {&keyed_here, &keyed_there, &frozen_here, &frozen_there};
    for (Process* process : all) {
        process->await_out("members 0 1 2");
        process->await_out(" is ", 3);
    }

    std::vector<pid_t> frozen;
    for (Process* process : {&frozen_here, &frozen_there}) {
        for (const int rank : {0, 1, 2}) {
            const auto [id, supervisor] = worker(*process, rank);
            frozen.insert(frozen.end(), {id, supervisor, proxy_of(supervisor)});
        }
    }
    for (const pid_t id : frozen) ::kill(id, SIGSTOP);
    for (Process* process : {&keyed_here, &keyed_there}) process->type("\x1a");
    for (Process* process : all) {
        const pid_t last = worker(*process, 2).id;
        CHECK(eventually([&] { return state_of(last) == 'T'; }));
    }
    std::this_thread::sleep_for(std::chrono::seconds(3));
    for (const pid_t id : frozen) ::kill(id, SIGCONT);
    for (Process* process : {&keyed_here, &keyed_there}) process->type("\n");

    std::this_thread::sleep_for(std::chrono::milliseconds(500));  // for a wrong verdict to fall
    for (Process* process : all) {
        const Outcome outcome = finish_through(*process, 0);
        CAPTURE(outcome.out);
        CHECK(!contains(outcome.out + outcome.error, "tutti: "));
        CHECK(outcome.status == 0);
    }
    CHECK(nothing_left());
}

TEST_CASE("a job outlives its rank 0, and then that rank's replacement") {
    Process process(on_hosts("a,localhost,b", {"--min-ranks", "2", "--respawn", "2", TROUBLED_RANK, "elastic"}));
    process.await_out("members 0 1 2\n");
    const Worker first = worker(process, 0);
    ::kill(first.id, SIGKILL);
    process.await_out("members 1 2 3\n");
    CHECK(worker(process, 3).supervisor == first.supervisor);
    ::kill(worker(process, 3).id, SIGKILL);
    process.await_out("members 1 2 4\n");
    check_ending(finish_through(process, 4), 0, "the job finished without ranks 0,3");
}

TEST_CASE("a job that needs all its ranks outlives a whole host") {
    Process process(on_hosts("a,b:2", {"--respawn", "2", "-x", "TUTTI_LIVENESS=3s", TROUBLED_RANK, "elastic"}));
    process.await_out("members 0 1 2\n");
    const pid_t supervisor = worker(process, 1).supervisor;
    SUBCASE("that dies") { ::kill(supervisor, SIGKILL); }
    SUBCASE("whose launcher stops") { ::kill(supervisor, SIGSTOP); }
    process.await_out("members 0 3 4\n");
    CHECK(worker(process, 4).supervisor == worker(process, 0).supervisor);
    check_ending(finish_through(process, 3), 0, "the job finished without ranks 1-2");
}

TEST_CASE("a frozen rank is replaced") {
    Process process(on_hosts("localhost:2", {"--respawn", "1", "-x", "TUTTI_LIVENESS=2s", TROUBLED_RANK, "elastic"}));
    process.await_out("members 0 1\n");
    const pid_t frozen = worker(process, 1).id;
    ::kill(frozen, SIGSTOP);
    process.await_out("members 0 2\n");
    CHECK(eventually([&] { return state_of(frozen) == '?'; }));
    check_ending(finish_through(process, 0), 0, "the job finished without rank 1");
}

TEST_CASE("a replacement gets its host's memory from any member that lives") {
    Process process(on_hosts(
        "localhost:3", {"--min-ranks", "2", "--respawn", "1", "-x", "TUTTI_LIVENESS=3s", TROUBLED_RANK, "admission"}));
    process.await_out("members 2 3\n");
    check_ending(finish_through(process, 2), 0, "the job finished without ranks 0-1");
}

TEST_CASE("a loss that the job has recovered from is not the cause of its end") {
    Process process(on_hosts("localhost:3", {"--min-ranks", "2", "--grace", "0", TROUBLED_RANK, "elastic"}));
    process.await_out("members 0 1 2\n");
    ::kill(worker(process, 2).id, SIGKILL);
    process.await_out("members 0 1\n");
    ::kill(worker(process, 1).id, SIGABRT);
    check_ending(process.finish(), 128 + SIGABRT,
                 "rank 1 was killed by signal 6 (Aborted); the job needed 2 ranks (--min-ranks); the launcher ended 1 "
                 "other rank when the grace of 0 ms ran out (--grace)");
}
