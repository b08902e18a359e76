#include <sys/wait.h>

#include <csignal>

#include "support/gpu_job.hpp"

using namespace tutti;
using namespace tutti::test;

namespace {

/// The victim dies as soon as it has the word, so its death may be heard before the send has finished.
void release_victim(const ProcessSet& set) {
    const std::array word{0};
    try {
        set.send(word, set.size() - 1).get();
    } catch (const Error& error) {
        check_error(error, Errc::peer_lost);
    }
}

void reduce_on_two_sets(bool dies) {
    const GpuJob job;
    const ProcessSet busy = job.world.duplicate({.lanes = 2});
    const ProcessSet idle = job.world.duplicate();
    const ProcessSet survivors = job.world.split(dies ? 1 : 0).get();
    for (const ProcessSet& set : {job.world, busy, idle}) job.warm_up<int>(set, 100);
    const Array<int> first(job, 100, 1);
    const Array<int> second(job, 100, 1);
    const Array<int> third(job, 100, 1);
    const ProcessSet signals = job.world.duplicate();
    int word = 0;
    if (dies) {
        for (int rank = 0; rank + 1 < job.size; ++rank) signals.receive(std::span(&word, 1), rank).get();
        std::raise(SIGKILL);
    }
    std::array calls{busy.allreduce(first.all()), job.world.allreduce(second.all()), busy.allreduce(third.all())};
    cuda::hand_over(calls.back(), job.stream).get();
    release_victim(signals);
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

/// The victim dies once both ends have launched, while their slow kernels run.
void receive_from_victim(bool dies) {
    const GpuJob job;
    const Array<int> data(job, 100, 1);
    const ProcessSet signals = job.world.duplicate();
    int word = 0;
    if (dies) job.world.send(data.all(), 0).get();  // which forms the communicator
    if (job.rank == 0) job.world.receive(data.all(), job.size - 1).get();
    configure_double([](gpu_double::Settings& settings) { settings.kernel_bandwidth = 1; });
    if (dies) {
        const Future<> sent = job.world.send(data.all(), 0);
        signals.receive(std::span(&word, 1), 0).get();
        std::raise(SIGKILL);
    }
    if (job.rank != 0) return;
    Future<> received = job.world.receive(data.all(), job.size - 1);
    cuda::hand_over(received, job.stream).get();
    release_victim(signals);
    check_error(error_of(std::move(received)), Errc::peer_lost);
}

}  // namespace

// The victim is a child of the launcher's last process, whose own end would end the job. The coordinator does not take
// a lost rank back, so each job runs one of the two.
TEST_CASE("a killed rank fails the kernels that wait for it") {
    const bool is_message = std::getenv("LOSE_SENDER") != nullptr;
    SKIP_IF(is_message && the_double() == nullptr);
    const auto play = is_message ? receive_from_victim : reduce_on_two_sets;
    if (!is_launched_last()) return play(false);
    const pid_t victim = ::fork();
    if (victim == 0) play(true);
    int status = 0;
    ::waitpid(victim, &status, 0);
    CHECK((WIFSIGNALED(status) && WTERMSIG(status) == SIGKILL));
}
