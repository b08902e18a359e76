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

#include "launcher/process.hpp"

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

pid_t front_of(pid_t supervisor) {
    std::string skipped;
    pid_t front = 0;
    std::ifstream(fmt::format("/proc/{}/stat", supervisor)) >> skipped >> skipped >> skipped >> front;
    REQUIRE(front > 1);
    return front;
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
            frozen.insert(frozen.end(), {id, supervisor, front_of(supervisor)});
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
