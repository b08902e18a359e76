#include <sys/wait.h>
#include <unistd.h>

#include <array>
#include <csignal>
#include <cstdlib>
#include <fstream>
#include <iterator>
#include <stdexcept>

#include "support/job.hpp"

using namespace std::chrono_literals;
using namespace tutti;
using namespace tutti::test;

namespace {

bool is_mapped(std::string_view name) {
    std::ifstream maps("/proc/self/maps");
    return std::string(std::istreambuf_iterator<char>(maps), {}).find(name) != std::string::npos;
}

void await_abort(Job& job) {
    job.await_cue();
    check_error(error_of(job.world.barrier()), Errc::aborted, {"aborted by rank 0"});
}

}  // namespace

TEST_CASE("each pair of ranks uses shared memory inside a host and UCX between hosts") {
    Job job;
    const char* const host = std::getenv("TUTTI_VIRTUAL_HOST");
    std::vector<int> hosts(job.size);
    hosts[job.rank] = host != nullptr ? std::stoi(host) : 0;
    job.world.allreduce(hosts).get();
    for (int peer = 0; peer < job.size; ++peer) {
        const char* const between = hosts[peer] == hosts[job.rank] ? "shm" : "ucx";
        CHECK(job.runtime.transport_to(peer) == (peer == job.rank ? "self" : between));
    }
    const auto neighbours = std::ranges::count(hosts, hosts[job.rank]);
    CHECK(is_mapped("memfd:tutti ") == (neighbours > 1));
    CHECK(is_mapped("libucp") == (neighbours < job.size));
}

TEST_CASE("an operation advances while its caller never calls tutti") {
    Job job;
    for (const std::size_t count : {1U, 100'000U, 3'000'000U}) {
        std::vector<int> in(count, job.rank + 1);
        std::vector<int> out(count);
        pause_for(count == 1 ? 100ms : 0ms);  // lets the progress thread park
        Future<> future = job.world.allreduce(in, out);
        // The test reads a buffer that tutti owns, which is a race, but one that can only delay the answer.
        const auto arrived = [&]() __attribute__((no_sanitize("thread"))) {
            return *static_cast<const volatile int*>(&out.back()) == job.triangle();
        };
        CHECK(comes_true(arrived));
        future.get();
    }
}

TEST_CASE("a rank that has gone to sleep is woken") {
    Job job;
    for (int late = 0; late < job.size; ++late) {
        std::vector<int> data(500'000, job.rank + 1);
        if (job.rank == late) pause_for(30ms);
        job.runtime.run(when_all(job.world.allreduce(data)));
        CHECK(data.back() == job.triangle());
    }
}

TEST_CASE("destroying an unfinished future waits for it") {
    Job job;
    std::vector<int> data(300'000, job.rank + 1);
    if (job.is_last()) pause_for(30ms);
    {
        const Future<> dropped = job.world.allreduce(data);
    }
    CHECK(data == std::vector(data.size(), job.triangle()));
}

TEST_CASE("an exception that unwinds past an unfinished future aborts the set") {
    Job job;
    SKIP_IF(job.size == 1);
    if (job.rank != 0) return await_abort(job);
    const auto unwind = [&] {
        std::vector<int> data(300'000);
        const Future<> future = job.world.allreduce(data);
        throw std::runtime_error("mine");
    };
    CHECK_THROWS_WITH(unwind(), "mine");
    job.cue_others();
    check_error(error_of(job.world.barrier()), Errc::aborted);
}

TEST_CASE("destroying a suspended task aborts the set") {
    Job job;
    SKIP_IF(job.size == 1);
    if (job.rank != 0) return await_abort(job);
    const auto stuck = [](ProcessSet world) -> Task<> {
        std::vector<int> data(300'000);
        co_await world.allreduce(data);
    };
    const auto give_up = [](Task<> task) -> Task<> {
        detail::Starter::start(task);
        co_await sleep_for(5ms);
    };
    job.runtime.run(give_up(stuck(job.world)));
    job.cue_others();
    check_error(error_of(job.world.barrier()), Errc::aborted);
}

TEST_CASE("a deadline names the absent rank, and the buffer is free afterwards") {
    Job job;
    SKIP_IF(job.size == 1);
    if (job.is_last()) {
        job.await_cue();
        return check_error(error_of(job.world.barrier()), Errc::timeout);
    }
    std::vector<int> data(1'000'000, 1);
    const Error error = error_of(job.world.allreduce(data, {.name = "late", .timeout = 1s}));
    check_error(error, Errc::timeout, {"allreduce #0 \"late\"", "promises_test.cpp"});
    CHECK(error.ranks() == std::vector{job.size - 1});
    std::ranges::fill(data, -1);
    if (job.rank == 0) job.cue(job.size - 1);
    pause_for(50ms);
    CHECK(data == std::vector(data.size(), -1));
}

TEST_CASE("a rank that is slow for longer than the liveness limit is not dead") {
    Job job({.liveness = 1s});
    if (job.is_last()) pause_for(1500ms);
    CHECK_NOTHROW(job.world.barrier().get());
}

TEST_CASE("a rank that has left fails the operations that need it") {
    Job job;
    job.world.barrier().get();
    if (job.is_last()) return;
    std::vector<float> data(1'000'000);
    const Error error = error_of(job.world.allreduce(data));
    check_error(error, Errc::peer_lost, {"left the job"});
    CHECK(error.ranks() == std::vector{job.size - 1});
}

TEST_CASE("what a rank sent just before it left arrives") {
    Job job;
    std::vector<int> data(20'000, job.rank == 0 ? 7 : 0);
    if (job.rank != 0) job.await_cue();
    job.world.broadcast(data).get();
    job.runtime.leave();
    if (job.rank == 0) job.cue_others();
    CHECK(data.back() == 7);
}

TEST_CASE("leave throws an error that no future has thrown") {
    Job job;
    std::array<int, 1> data{};
    {
        const Future<> ignored = job.world.broadcast(data, {.root = -1});
    }
    check_error(error_of([&] { job.runtime.leave(); }), Errc::invalid_argument, {"root -1"});
}

TEST_CASE("no signal handler changes") {
    const auto handlers = [] {
        std::vector<void (*)(int)> all;
        for (int signal = 1; signal < 32; ++signal) {
            struct sigaction action{};
            ::sigaction(signal, nullptr, &action);
            all.push_back(action.sa_handler);
        }
        return all;
    };
    const auto before = handlers();
    Job job;
    job.world.barrier().get();
    CHECK((handlers() == before));
}

TEST_CASE("a forked child gets errors, and its exit does not harm its parent") {
    std::optional<Job> job(std::in_place);
    std::vector<int> data(100'000, job->rank + 1);
    Future<> pending = job->world.allreduce(data);
    const pid_t child = ::fork();
    if (child == 0) {
        const bool refused = error_of(job->world.barrier()).code() == Errc::closed;
        pending = {};
        job.reset();
        ::_exit(refused ? 0 : 1);
    }
    int status = -1;
    ::waitpid(child, &status, 0);
    CHECK(status == 0);
    pending.get();
    job->world.barrier().get();
    CHECK(data.back() == job->triangle());
}

TEST_CASE("abort fails a set on all members with its reason, and no other set") {
    Job job;
    const ProcessSet set = job.world.duplicate();
    if (job.is_last()) set.abort("the loss is NaN");
    if (!job.is_last()) check_error(error_of(set.barrier()), Errc::aborted, {"\"the loss is NaN\"", "aborted by rank"});
    job.world.barrier().get();
    CHECK_NOTHROW(job.runtime.leave());
}

TEST_CASE("a waiter may free the promise and its future while another thread is still inside fulfil") {
    const Job job;
    for (int turn = 0; turn < 200; ++turn) {
        auto promise = std::make_unique<Promise>();
        Future<> future = promise->future();
        const std::jthread fulfiller([pointer = promise.get()] { pointer->fulfil(); });
        while (!future.ready()) std::this_thread::yield();
        CHECK_NOTHROW(future.get());
        promise.reset();
    }
}

TEST_CASE("a combine may fulfil a promise, and destroy it and a set") {
    const Job job;
    std::optional<Promise> promise(std::in_place);
    Future<> fulfilled = promise->future();
    std::optional<ProcessSet> spare = job.world.duplicate();
    Future<> closed = spare->when_failed();
    const auto let_go = [&] {
        if (promise) promise->fulfil();
        promise.reset();
        spare.reset();
    };
    const auto combine = [&](int left, int right) {
        let_go();
        return left + right;
    };
    std::array data{1};
    job.world.allreduce(data, combine).get();
    CHECK(data[0] == job.size);
    let_go();  // on a rank that had nothing to combine
    CHECK_NOTHROW(fulfilled.get());
    CHECK(error_of(std::move(closed)).code() == Errc::closed);
}
