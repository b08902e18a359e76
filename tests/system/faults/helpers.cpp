// Ranks end and fork while their helper threads are at work.
#include <sys/wait.h>
#include <unistd.h>

#include <csignal>
#include <cstdlib>
#include <thread>

#include "exercise.hpp"
#include "rank.hpp"

namespace faults {

namespace {

/// Its buffers are unmapped as soon as it has ended, so a helper that is late crashes.
void exercise_at_length(const tutti::ProcessSet& set, std::uint32_t turn) {
    Exercise(set, {.kind = static_cast<Exercise::Kind>(turn % Exercise::kinds),
                   .block = 600'000,
                   .salt = turn,
                   .memory = Memory::own_pages})
        .finish();
}

/// Does nothing else between them, so that whatever happens finds the helpers at work.
void reduce_until_error(const tutti::ProcessSet& set) {
    const Words words(3'000'000, Memory::own_pages);
    while (true) set.allreduce(words.all()).get();
}

void fork_some_children() {
    for (int turn = 0; turn < 5; ++turn) {
        const pid_t child = ::fork();
        if (child == 0) std::exit(0);
        int status = -1;
        ::waitpid(child, &status, 0);
        require(status == 0, "a child exits with 0");
    }
}

}  // namespace

/// A second thread of the last rank forks some children, and then ends the rank as the argument says: "kill" or "exit".
void end_beside_helpers(const Arguments& arguments) {
    tutti::Runtime runtime;
    const tutti::ProcessSet world = runtime.world();
    exercise_at_length(world, 2);
    world.barrier().get();
    if (world.rank() == world.size() - 1) {
        std::thread([kills = arguments.at(0) == "kill"] {
            std::this_thread::sleep_for(std::chrono::milliseconds(50));
            fork_some_children();
            if (kills) std::raise(SIGKILL);
            std::exit(7);
        }).detach();
    }
    require_error(tutti::Errc::peer_lost, [&] { reduce_until_error(world); });
    const tutti::ProcessSet survivors = world.shrink().get();
    for (std::uint32_t turn = 0; turn < Exercise::kinds; ++turn) exercise_at_length(survivors, turn);
    runtime.leave();
}

}  // namespace faults
