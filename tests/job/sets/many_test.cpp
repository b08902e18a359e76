// Very many sets, and very many calls on one. For two ranks or more.
#include <algorithm>
#include <array>
#include <vector>

#include "job/sets/heap.hpp"
#include "support/job.hpp"

using namespace tutti;
using namespace tutti::test;

namespace {

std::vector<ProcessSet> duplicates_of(const ProcessSet& set, std::size_t count) {
    std::vector<ProcessSet> sets;
    sets.reserve(count);
    while (sets.size() < count) sets.push_back(set.duplicate());
    return sets;
}

}  // namespace

TEST_CASE("a set keeps less than 8 KB after four calls") {
    const Job job;
    SKIP_IF(job.size != 2);  // a schedule grows with the set
    constexpr std::ptrdiff_t count = 500;
    std::array data{0};
    for (int call = 0; call < 300; ++call) job.world.allreduce(data).get();
    const std::ptrdiff_t before = live_heap_bytes();
    const std::vector<ProcessSet> sets = duplicates_of(job.world, count);
    for (const ProcessSet& set : sets) {
        for (int call = 0; call < 4; ++call) set.allreduce(data).get();
    }
    const std::ptrdiff_t bytes = (live_heap_bytes() - before) / count;
    CHECK(bytes < 8000);
}

TEST_CASE("a dropped set gives back what its many unfinished calls have needed") {
    const Job job;
    const auto use_a_set = [&] {
        const ProcessSet set = job.world.duplicate();
        std::vector<Future<>> barriers(3000);
        if (job.rank != 0) job.await_cue();
        for (Future<>& barrier : barriers) barrier = set.barrier();
        if (job.rank == 0) job.cue_others();
        for (Future<>& barrier : barriers) barrier.get();
    };
    SKIP_IF(job.size != 2);
    use_a_set();
    const std::ptrdiff_t before = live_heap_bytes();
    use_a_set();
    CHECK(live_heap_bytes() - before < 400'000);  // the signatures of all its calls take twice that
}

TEST_CASE("many sets wait for a late rank, which calls them in the opposite order") {
    const Job job;
    std::vector<ProcessSet> sets = duplicates_of(job.world, 1000);
    std::vector<int> sums(sets.size());
    std::vector<Future<>> futures;
    if (job.rank != 0) job.await_cue();
    for (std::size_t turn = 0; turn < sets.size(); ++turn) {
        const std::size_t index = job.rank == 0 ? turn : sets.size() - 1 - turn;
        sums[index] = static_cast<int>(index) * (job.rank + 1);
        futures.push_back(sets[index].allreduce(std::span(&sums[index], 1)));
    }
    sets.clear();
    if (job.rank == 0) job.cue_others();
    for (Future<>& future : futures) future.get();
    int wrong = 0;
    for (int index = 0; index < std::ssize(sums); ++index) wrong += sums[index] != index * job.triangle() ? 1 : 0;
    CHECK(wrong == 0);
}

TEST_CASE("a call times out behind many others, while many sets wait") {
    const Job job;
    const std::vector<ProcessSet> sets = duplicates_of(job.world, 300);
    const ProcessSet failing = job.world.duplicate();
    std::vector<Future<>> waiting;
    if (job.rank != 0) job.await_cue();
    for (const ProcessSet& set : sets) waiting.push_back(set.barrier());
    if (job.rank == 0) {
        std::vector<Future<>> earlier(100);
        for (Future<>& future : earlier) future = failing.barrier();
        CHECK(!earlier.back().wait_for(std::chrono::milliseconds(40)));  // so that ticks have seen those
        check_error(error_of(failing.barrier({.timeout = std::chrono::milliseconds(50)})), Errc::timeout, {"#100"});
        job.cue_others();
    } else {
        check_error(error_of(failing.barrier()), Errc::timeout);
    }
    for (Future<>& future : waiting) future.get();
}

TEST_CASE("a rank that has left with very many sets is missed only in the calls that it has not made") {
    Job job;
    const std::vector<ProcessSet> sets = duplicates_of(job.world, 1200);
    std::array data{0};
    for (const ProcessSet& set : sets) set.broadcast(data).get();
    if (job.rank == 0) {
        job.runtime.leave();
        return;
    }
    for (const ProcessSet& set : std::span(sets).last(20))
        check_error(error_of(set.broadcast(data)), Errc::peer_lost, {"broadcast #1", "left the job"});
}

TEST_CASE("a mismatch in which no frames meet is found before its deadline, while very many sets wait") {
    const Job job;
    SKIP_IF(job.size != 2);
    const std::vector<ProcessSet> sets = duplicates_of(job.world, 8000);
    const ProcessSet failing = job.world.duplicate();
    std::vector<int> words(sets.size());
    std::vector<Future<>> waiting;
    for (std::size_t index = 0; index < sets.size(); ++index)
        waiting.push_back(sets[index].receive(std::span(&words[index], 1), 1 - job.rank));
    job.world.barrier().get();
    std::array data{0};
    check_error(error_of(failing.broadcast(data, {.root = 1 - job.rank, .timeout = std::chrono::seconds(3)})),
                Errc::mismatch, {"root is"});
    for (Future<>& future : waiting) future.cancel();
    job.world.barrier().get();
}

TEST_CASE("a dropped set that has only listened is closed once its receive ends") {
    const Job job;
    SKIP_IF(job.size != 2);
    if (job.rank == 0) {
        Future<int> stop = job.world.duplicate().receive_value<int>(1, {.timeout = forever});
        CHECK(!stop.wait_for(std::chrono::milliseconds(100)));  // so that ticks have seen it
        job.cue_others();
        CHECK(stop.get() == 7);
    } else {
        const ProcessSet set = job.world.duplicate();
        job.await_cue();
        set.send_value(7, 0).get();
        check_error(error_of(set.barrier()), Errc::peer_lost, {"dropped its last handle"});
    }
    job.world.barrier().get();
}

TEST_CASE("ranks that leave with very many sets learn of a mismatch, though not of its field") {
    Job job;
    SKIP_IF(job.size != 2);
    const std::vector<ProcessSet> sets = duplicates_of(job.world, 1100);
    std::array data{0};
    if (job.rank != 0) job.await_cue();
    const auto finish = [&] {
        {
            // Closed sets are reported after all open ones.
            const ProcessSet last = job.world.duplicate();
            last.broadcast(data, {.root = job.rank}).get();
        }
        job.runtime.leave();
    };
    if (job.rank != 0) {
        return check_error(error_of(finish), Errc::mismatch,
                           {"broadcast #0", "the calls of rank 1 differ from those of rank 0"});
    }
    finish();
    job.cue_others();
}
