#include <array>
#include <deque>

#include "support/job.hpp"

using namespace std::chrono_literals;
using namespace tutti;
using namespace tutti::test;

TEST_CASE("a set has the lanes that it is given, or its parent's, or the job's, or by default several across hosts") {
    {
        const Job job;
        CHECK(job.world.lanes() == (job.world.host_count() > 1 ? 4 : 1));
        CHECK(job.world.host_set().lanes() == 1);
    }
    const Job job({.lanes = 2});
    const ProcessSet wide = job.world.duplicate({.lanes = 5});
    CHECK(job.world.lanes() == 2);
    CHECK(wide.lanes() == 5);
    CHECK(wide.subset({0}).lanes() == 5);
    CHECK(wide.subset({0}, {.lanes = 3}).lanes() == 3);
    for (const int lanes : {-1, 17}) {
        check_error(error_of([&] { job.world.duplicate({.lanes = lanes}); }), Errc::invalid_argument, {"1 to 16"});
    }
}

TEST_CASE("a collective finishes while an earlier one waits on another lane, but not on its own") {
    const Job job;
    const ProcessSet pair = job.world.subset({0, job.size - 1}, {.lanes = 2});
    if (!pair.included()) return;
    if (job.rank != 0) job.await_cue();
    std::array data{job.rank, job.rank, job.rank};
    Future<> waits = pair.broadcast(std::span(data).subspan(0, 1), {.root = 1});
    Future<> passes = pair.broadcast(std::span(data).subspan(1, 1), {.root = 0});
    Future<> queues = pair.broadcast(std::span(data).subspan(2, 1), {.root = 0});
    passes.get();
    if (job.rank == 0) {
        CHECK_FALSE(queues.ready());
        job.cue(job.size - 1);
    }
    waits.get();
    queues.get();
    CHECK(data == std::array{job.size - 1, 0, 0});
}

TEST_CASE("a barrier covers the earlier collectives on all lanes") {
    const Job job;
    for (const int lanes : {2, 3, 16}) {
        const ProcessSet set = job.world.duplicate({.lanes = lanes});
        for (int earlier = 1; earlier <= 4; ++earlier) {
            std::deque<std::vector<int>> buffers;
            std::vector<Future<>> futures;
            while (std::ssize(futures) < earlier)
                futures.push_back(set.allreduce(buffers.emplace_back(1 << 20, job.rank + 1)));
            Future<> first = set.barrier();
            set.barrier().get();
            CHECK(first.ready());
            for (Future<>& future : futures) CHECK(future.ready());
            for (const std::vector<int>& buffer : buffers) CHECK(buffer.back() == job.triangle());
        }
    }
}

TEST_CASE("messages keep their order among collectives on several lanes and interfaces") {
    const Job job({.lanes = 3, .interface = "lo,lo"});
    constexpr int turns = 7;
    std::deque<std::vector<int>> buffers;
    std::deque<std::vector<int>> received;
    std::vector<Future<>> futures;
    for (int turn = 0; turn < turns; ++turn) {
        const std::size_t count = turn % 2 == 0 ? 300'000 : 1;
        futures.push_back(job.world.send(buffers.emplace_back(count, turn), (job.rank + 1) % job.size));
        futures.push_back(job.world.allreduce(buffers.emplace_back(count, 1)));
        futures.push_back(job.world.receive(received.emplace_back(count), (job.rank + job.size - 1) % job.size));
    }
    for (Future<>& future : futures) future.get();
    for (int turn = 0; turn < turns; ++turn) {
        CHECK(received[turn] == buffers[2 * turn]);
        CHECK(std::ranges::count(buffers[2 * turn + 1], job.size) == std::ssize(received[turn]));
    }
}

TEST_CASE("a mismatch on one lane spares the collective before it on another") {
    const Job job({.lanes = 2});
    std::vector<int> sound(4 << 20, job.rank + 1);
    std::vector<int> unsound(job.is_last() ? 2 : 3);
    Future<> before = job.world.allreduce(sound);
    check_error(error_of(job.world.allreduce(unsound)), Errc::mismatch, {"allreduce #1", "count is"});
    before.get();
    CHECK(sound.back() == job.triangle());
}

TEST_CASE("a rank that leaves fails the collective that it never called, and not the one before") {
    const Job job({.lanes = 2});
    std::vector<int> shared(4 << 20, job.rank + 1);
    Future<> before = job.world.allreduce(shared);
    std::array unshared{0};
    if (!job.is_last()) check_error(error_of(job.world.allreduce(unshared)), Errc::peer_lost, {"allreduce #1"});
    before.get();
    CHECK(shared.back() == job.triangle());
}

TEST_CASE("a deadline on a later lane names the absent rank, and fails all lanes") {
    const Job job({.lanes = 3});
    if (job.rank != 0) return job.await_cue();
    std::array<std::array<int, 1>, 2> data{};
    Future<> first = job.world.allreduce(data[0]);
    Future<> second = job.world.allreduce(data[1], {.timeout = 300ms});
    Future<> barrier = job.world.barrier();
    for (Future<>* future : {&first, &second, &barrier}) {
        check_error(error_of(std::move(*future)), Errc::timeout, {"allreduce #1", "waiting for rank"});
    }
    job.cue_others();
}

TEST_CASE("members that disagree on a set's lanes are told so") {
    const Job job;
    std::array data{0};
    const ProcessSet set = job.world.duplicate({.lanes = job.is_last() ? 2 : 3});
    check_error(error_of(set.allreduce(data)), Errc::mismatch, {"lanes is", "2 on rank"});
}

TEST_CASE("ranks that disagree on a shared setting cannot join") {
    const bool is_first = Job().rank == 0;
    const auto check_refused = [&](const Config& config, std::string_view what) {
        check_error(error_of([&] { const Job job(is_first ? config : Config{}); }), Errc::mismatch,
                    {what, "on rank 0"});
    };
    check_refused({.lanes = 2}, "`lanes` is 2");
    check_refused({.hierarchical = false}, "`hierarchical` is false");
    check_refused({.reproducible = true}, "`reproducible` is true");
    check_refused({.interface = "lo,lo"}, "the number of interfaces is 2");
}
