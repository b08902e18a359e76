// Unfinished operations that share memory. It takes exactly two ranks. Rank 0 calls first, so that its calls must wait.
#include <array>
#include <functional>

#include "job/sets/numbers.hpp"
#include "support/job.hpp"

using namespace tutti;
using namespace tutti::test;

namespace {

enum class Touch : std::uint8_t { none, read, written };

bool is_refused(Future<> future) {
    try {
        future.get();
        return false;
    } catch (const Error& error) {
        check_error(error, Errc::invalid_argument, {"still belongs to", "shared_buffers_test.cpp:"});
        return true;
    }
}

/// What unfinished operations do with `element`, judged by the calls that fresh sets refuse.
Touch access_to(const Job& job, int& element) {
    const std::span one(&element, 1);
    if (is_refused(job.world.subset({job.rank}).broadcast(one))) return Touch::written;
    Future<> received = job.world.subset({job.rank}).receive(one, 0);
    return !received.cancel() && is_refused(std::move(received)) ? Touch::read : Touch::none;
}

/// Receives that stay unfinished, and are withdrawn in the end.
struct Listeners {
    void add(const ProcessSet& set, int count) {
        for (int added = 0; added < count; ++added)
            futures.push_back(set.receive(std::span(&numbers.at(futures.size()), 1), any_rank, {.tag = 99}));
    }

    std::array<int, 32> numbers{};
    std::vector<Future<>> futures;
};

using Ints = std::span<int>;

/// A call with rank 0's sizes, and with what rank 0 does to the two buffers.
struct Use {
    const char* name;
    std::size_t in_count;
    std::size_t out_count;
    Touch in;
    Touch out;
    std::function<Future<>(const ProcessSet&, Ints, Ints)> start;
};

std::array<Ints, 2> halves(Ints whole) { return {whole.first(whole.size() / 2), whole.last(whole.size() / 2)}; }

/// A rank that only sends has a large buffer, with which it cannot finish before the other has called.
std::vector<Use> all_uses() {
    using enum Touch;
    using Set = const ProcessSet&;
    const auto pass = [](Set set, Ints data, int from) {
        return set.rank() == from ? set.send(data, 1 - from) : set.receive(data, from);
    };
    return {
        {"send", large, 1, read, none, [=](Set set, Ints in, Ints) { return pass(set, in, 0); }},
        {"receive", 1, 4, none, written, [=](Set set, Ints, Ints out) { return pass(set, out, 1); }},
        {"allreduce", 4, 4, read, written, [](Set set, Ints in, Ints out) { return set.allreduce(in, out); }},
        {"in place", 4, 1, written, none, [](Set set, Ints in, Ints) { return set.allreduce(in); }},
        {"broadcast to", 1, 4, none, written, [](Set set, Ints, Ints out) { return set.broadcast(out, {.root = 1}); }},
        {"broadcast from", large, 1, read, none, [](Set set, Ints in, Ints) { return set.broadcast(in); }},
        {"reduce to", 4, 4, read, written, [](Set set, Ints in, Ints out) { return set.reduce(in, out); }},
        {"reduce from", large, 4, read, none,
         [](Set set, Ints in, Ints out) { return set.reduce(in, set.rank() == 0 ? out : in, {.root = 1}); }},
        {"allgather", 3, 6, read, written, [](Set set, Ints in, Ints out) { return set.allgather(in, out); }},
        {"gather", 3, 6, read, written, [](Set set, Ints in, Ints out) { return set.gather(in, out); }},
        {"scatter", 6, 3, none, written, [](Set set, Ints in, Ints out) { return set.scatter(in, out, {.root = 1}); }},
        {"reduce_scatter", 5, 3, read, written,
         [](Set set, Ints in, Ints out) { return set.reduce_scatter(in, out.first(set.share_of(5).count)); }},
        {"alltoall", 6, 6, read, written, [](Set set, Ints in, Ints out) { return set.alltoall(in, out); }},
        {"combine", 4, 4, read, written,
         [](Set set, Ints in, Ints out) { return set.allreduce(in, out, std::plus<>()); }},
        {"ragged", 3, 6, read, written,
         [](Set set, Ints in, Ints out) { return set.allgather_ragged(in, out, std::array{3, 3}); }},
        {"lists", 6, 6, read, written,
         [](Set set, Ints in, Ints out) {
             return set.alltoall(group(in.first(3), in.last(3)), group(out.first(3), out.last(3)));
         }},
        {"group", 6, 6, read, written,
         [](Set set, Ints in, Ints out) {
             const auto ins = halves(in);
             const auto outs = halves(out);
             return set.allreduce_grouped(ins, outs);
         }},
    };
}

/// The first and the last element have the `expected` access, and those beside them none.
void check_access(const Job& job, std::vector<int>& padded, Touch expected) {
    CHECK(access_to(job, padded[0]) == Touch::none);
    CHECK(access_to(job, padded[1]) == expected);
    CHECK(access_to(job, padded[padded.size() - 2]) == expected);
    CHECK(access_to(job, padded.back()) == Touch::none);
}

}  // namespace

TEST_CASE("an unfinished operation keeps exactly its own buffers from other sets, and survives their failure") {
    const Job job;
    for (const Use& use : all_uses()) {
        std::vector<int> in(use.in_count + 2);
        std::vector<int> out(use.out_count + 2);
        for (const auto& [before, after] : {std::pair{0, 0}, {1, 0}, {10, 20}}) {
            INFO(std::string(use.name), ", with so many calls before it: ", before);
            Listeners listeners;
            listeners.add(job.world, before);
            if (job.rank == 1) job.await_cue();
            Future<> future = use.start(job.world, {&in[1], use.in_count}, {&out[1], use.out_count});
            listeners.add(job.world, after);
            if (job.rank == 0) {
                check_access(job, in, use.in);
                check_access(job, out, use.out);
                job.cue(1);
            }
            future.get();
            check_access(job, in, Touch::none);
            check_access(job, out, Touch::none);
            job.world.barrier().get();
        }
    }
}

TEST_CASE("a message and a collective of one set may not share memory that one of them writes") {
    const Job job;
    std::vector<int> data(4);
    for (const bool receives_first : {false, true}) {
        const ProcessSet set = job.world.duplicate();
        if (job.rank == 1) {
            set.when_failed().get();
            check_error(error_of(set.barrier()), Errc::invalid_argument, {"still belongs to", "rank 0"});
            continue;
        }
        Future<> first = receives_first ? set.receive(data, 1) : set.allreduce(data);
        Future<> second = receives_first ? set.allreduce(data) : set.send(data, 1);
        check_error(error_of(std::move(second)), Errc::invalid_argument,
                    {receives_first ? "still belongs to receive" : "still belongs to allreduce"});
        check_error(error_of(std::move(first)), Errc::invalid_argument);
    }
}

TEST_CASE("operations on any sets may read one buffer at once") {
    const Job job;
    const ProcessSet other = job.world.duplicate();
    const std::vector<int> shared(large, job.rank + 1);
    const auto few = std::span(shared).first(2);
    std::vector<int> received(large);
    std::array<int, 2> sums{};
    std::array<int, 4> gathered{};
    if (job.rank == 1) job.await_cue();
    std::array calls{job.world.allreduce(few, sums), other.allgather(few, gathered), other.send(shared, 1 - job.rank),
                     other.receive(received, 1 - job.rank)};
    if (job.rank == 0) job.cue(1);
    for (Future<>& call : calls) call.get();
    CHECK(sums == std::array{3, 3});
    CHECK(gathered == std::array{1, 1, 2, 2});
    CHECK(received.back() == 2 - job.rank);
}

TEST_CASE("collectives of one set that share memory take turns, on any number of lanes") {
    const Job job;
    for (const int lanes : {1, 2, 5}) {
        const ProcessSet set = job.world.duplicate({.lanes = lanes});
        std::vector<int> data(1000, job.rank + 1);
        std::vector<int> copy(1000);
        std::vector<Future<>> calls;
        if (job.rank == 1) job.await_cue();
        for (int turn = 0; turn < 6; ++turn) {
            calls.push_back(set.allreduce(data, copy));
            calls.push_back(set.allreduce_grouped(group(std::span(copy).first(1), std::span(copy).subspan(1))));
            calls.push_back(set.allreduce(copy, data, std::plus<>()));
            calls.push_back(set.broadcast(std::span(data).last(10)));
        }
        if (job.rank == 0) job.cue(1);
        for (Future<>& call : calls) call.get();
        CHECK(data == std::vector(1000, 3 << 17));  // each reduction after the first doubles it
    }
}

TEST_CASE("a collective that waits for its own set is still refused the buffer of another") {
    const Job job;
    for (const int between : {0, 20}) {
        const ProcessSet set = job.world.duplicate();
        std::vector<int> data(8, 1);
        if (job.rank == 1) {
            set.when_failed().get();
            check_error(error_of(set.barrier()), Errc::invalid_argument, {"still belongs to receive"});
            job.world.send(std::span(data).last(4), 0).get();
            continue;
        }
        Future<> earlier = set.allreduce(std::span(data).first(4));
        Future<> received = job.world.receive(std::span(data).last(4), 1);
        Listeners listeners;
        listeners.add(job.world, between);
        check_error(error_of(set.allreduce(data)), Errc::invalid_argument, {"still belongs to receive"});
        check_error(error_of(std::move(earlier)), Errc::invalid_argument);
        received.get();
    }
}

TEST_CASE("the buffers of a failed set are free for other sets") {
    const Job job;
    const ProcessSet set = job.world.subset({job.rank});
    std::array<int, 2> data{};
    std::array calls{set.receive(std::span(data).first(1), 0), set.receive(std::span(data).last(1), 0)};
    CHECK(access_to(job, data[0]) == Touch::written);
    set.abort("on purpose");
    for (int& element : data) CHECK(access_to(job, element) == Touch::none);
    for (Future<>& call : calls) check_error(error_of(std::move(call)), Errc::aborted);
}
