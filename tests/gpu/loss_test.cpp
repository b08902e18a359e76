#include <sys/wait.h>

#include <csignal>

#include "gpu/gpu_job.hpp"

using namespace tutti;
using namespace tutti::test;

namespace {

void reduce_on_two_sets(bool dies) {
    const GpuJob job;
    const ProcessSet busy = job.world.duplicate({.lanes = 2});
    const ProcessSet idle = job.world.duplicate();
    const ProcessSet survivors = job.world.split(dies ? 1 : 0).get();
    for (const ProcessSet& set : {job.world, busy, idle}) job.warm_up(set);
    const Array<int> first(job, 100, 1);
    const Array<int> second(job, 100, 1);
    const Array<int> third(job, 100, 1);
    const ProcessSet farewell = job.world.duplicate();
    int word = 0;
    if (dies) {
        for (int rank = 0; rank + 1 < job.size; ++rank) farewell.receive(std::span(&word, 1), rank).get();
        std::raise(SIGKILL);
    }
    std::array calls{busy.allreduce(first.all()), job.world.allreduce(second.all()), busy.allreduce(third.all())};
    cuda::hand_over(calls.back(), job.stream).get();
    farewell.send(std::span(&word, 1), job.size - 1).get();
    for (Future<>& call : calls) {
        const Error error = error_of(std::move(call));
        check_error(error, Errc::peer_lost);
        CHECK(error.ranks() == std::vector{job.size - 1});
    }
    if (the_double() != nullptr) {
        CHECK(comes_true([] { return the_double()->counters().live_communicators == 0; }));
        for (const gpu_double::BlockingCall& call : the_double()->blocking_calls())
            CHECK((call.kind != "abort" || call.thread != ::gettid()));
    }

    const Array<int> data(job, 100, 1);
    survivors.allreduce(data.all()).get();
    CHECK(data.read().back() == job.size - 1);
}

}  // namespace

// The victim is a child of the launcher's last process, whose own end would end the job.
TEST_CASE("a killed rank fails the kernels that wait for it, and all its communicators are aborted") {
    if (std::stoi(std::getenv("TUTTI_RANK")) + 1 != std::stoi(std::getenv("TUTTI_SIZE")))
        return reduce_on_two_sets(false);
    const pid_t victim = ::fork();
    if (victim == 0) reduce_on_two_sets(true);
    int status = 0;
    ::waitpid(victim, &status, 0);
    CHECK((WIFSIGNALED(status) && WTERMSIG(status) == SIGKILL));
}
