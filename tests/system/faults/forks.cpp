// Forked children. An argument "thread" has a second thread fork, while the first is inside an operation.
#include <sys/wait.h>
#include <unistd.h>

#include <csignal>
#include <cstdlib>
#include <optional>
#include <thread>

#include "exercise.hpp"
#include "rank.hpp"

namespace faults {

namespace {

// Static, so that a child's `exit` destroys it.
std::optional<tutti::Runtime> lasting_runtime;

void call_from_child(const tutti::ProcessSet& world) {
    using enum tutti::Errc;
    require_error(closed, [&] { Exercise(world, {}).finish(); });
    require_error(closed, [&] { Exercise(world.duplicate(), {}).finish(); });
    require_error(closed, [&] { world.shrink().get(); });
    require_error(closed, [&] { world.admit().get(); });
    require_error(closed, [] { tutti::offload([] {}).get(); });
    require_error(closed, [] { lasting_runtime->run(tutti::sleep_for(std::chrono::seconds(0))); });
    require_error(invalid_argument, [] { const tutti::Runtime second; });
    world.abort("a child has no say");
    lasting_runtime->leave();
}

void fork_and_reap(const tutti::ProcessSet& world, bool calls) {
    const pid_t child = ::fork();
    if (child == 0) {
        if (calls) call_from_child(world);
        std::exit(0);
    }
    int status = -1;
    ::waitpid(child, &status, 0);
    require(status == 0, "a child exits with 0, not with the wait status " + std::to_string(status));
}

/// The child stays until there is a file "go".
void leave_orphan() {
    if (::fork() != 0) return;
    say("has the child " + std::to_string(::getpid()));
    await_file("go");
    std::exit(0);
}

}  // namespace

/// Every rank forks children that exit, or that first call tutti.
void fork_children(const Arguments& arguments) {
    const tutti::ProcessSet world = lasting_runtime.emplace().world();
    for (const bool calls : {false, true}) {
        tutti::offload([] {}).get();  // leaves an idle thread, which the child lacks
        Exercise pending(world, {.kind = Exercise::Kind::alltoall, .block = 200'000});
        std::jthread forker;
        if (arguments.at(0) == "thread") {
            forker = std::jthread(fork_and_reap, world, calls);
        } else {
            fork_and_reap(world, calls);
        }
        pending.finish();
        exercise_all(world);
    }
    exercise_all(world);
    lasting_runtime->leave();
}

/// The rank that the second argument names is killed, and its child lives on.
void fork_and_die(const Arguments& arguments) {
    const tutti::ProcessSet world = lasting_runtime.emplace().world();
    exercise_all(world);
    const auto die = [] {
        leave_orphan();
        std::raise(SIGKILL);
    };
    std::jthread forker;
    if (world.rank() == std::stoi(arguments.at(1))) {
        if (arguments.at(0) != "thread") die();
        forker = std::jthread(die);
    }
    while (true) exercise_all(world);
}

}  // namespace faults
