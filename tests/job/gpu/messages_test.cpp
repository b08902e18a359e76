#include <deque>
#include <filesystem>

#include "support/gpu_job.hpp"

using namespace tutti;
using namespace tutti::test;

namespace {

/// Where NCCL orders all launches itself, a message could not pass a collective.
bool uses_nccl_for_messages() { return std::getenv("NCCL_LAUNCH_ORDER_IMPLICIT") == nullptr; }

/// Each rank sends to both neighbours, and starts its calls in an order of its own.
void exchange_with_neighbours(const GpuJob& job, std::size_t count, int tag, bool sent_on_device,
                              bool received_on_device) {
    const int next = (job.rank + 1) % job.size;
    const int previous = (job.rank + job.size - 1) % job.size;
    std::vector<int> numbers(count);
    std::iota(numbers.begin(), numbers.end(), job.rank);
    const Array<int> sent(job, numbers, sent_on_device);
    const Array<int> from_previous(job, count, -1, received_on_device);
    const Array<int> from_next(job, count, -1, received_on_device);

    std::vector<Future<>> calls;
    for (const bool sends : {job.rank % 3 != 1, job.rank % 3 == 1}) {
        calls.push_back(sends ? job.world.send(sent.all(), next, {.tag = tag})
                              : job.world.receive(from_previous.all(), previous, {.tag = tag}));
        calls.push_back(sends ? job.world.send(sent.all(), previous, {.tag = tag})
                              : job.world.receive(from_next.all(), next, {.tag = tag}));
    }
    for (Future<>& call : calls) call.get();
    std::iota(numbers.begin(), numbers.end(), previous);
    CHECK(is_same(from_previous.read(), numbers));
    std::iota(numbers.begin(), numbers.end(), next);
    CHECK(is_same(from_next.read(), numbers));
}

}  // namespace

TEST_CASE("messages between devices arrive in whatever order they are started, through NCCL where there is one") {
    const GpuJob job;
    for (int round = 0; round < 20; ++round) exchange_with_neighbours(job, 1 + 100 * round, round % 3, true, true);
    if (the_double() == nullptr) return;
    const int expected = job.size > 1 && uses_nccl_for_messages() ? 40 : 0;
    CHECK(work_done()["ncclSend"] == expected);
    CHECK(work_done()["ncclRecv"] == expected);
}

TEST_CASE("messages with a host buffer at either end go through the host") {
    const GpuJob job;
    for (const std::size_t count : {0, 5, 700'001}) {
        exchange_with_neighbours(job, count, 0, true, false);
        exchange_with_neighbours(job, count, 0, false, true);
        exchange_with_neighbours(job, count, 0, false, false);
    }
    if (the_double() != nullptr) CHECK(the_double()->counters().inits == 0);
}

TEST_CASE("empty and long messages pass between devices") {
    const GpuJob job;
    for (const std::size_t count : {0, 700'001}) exchange_with_neighbours(job, count, 7, true, true);
}

TEST_CASE("a rank that writes to many makes few communicators") {
    SKIP_IF(the_double() == nullptr || launched_size() < 6);
    const GpuJob job;
    const Array<int> data(job, 10, job.rank + 1);
    for (int other = 1; other < job.size; ++other) {
        if (job.rank == 0) job.world.send(data.all(), other).get();
        if (job.rank == other) job.world.receive(data.all(), 0).get();
    }
    CHECK(data.read().back() == 1);
    CHECK(the_double()->counters().inits <= 4);
}

TEST_CASE("a message may pass a collective, and a receive may be started long before its send") {
    const GpuJob job;
    SKIP_IF(job.size == 1);
    job.warm_up(job.world);
    const Array<int> sum(job, 10, job.rank + 1);
    const Array<int> first(job, 10, job.rank);
    const Array<int> second(job, 10, job.rank);
    Future<> early;
    if (job.rank == 1) {
        early = job.world.receive(second.all(), 0);
        job.world.send(first.all(), 0).get();
    }
    Future<> reduced = job.world.allreduce(sum.all());
    if (job.rank == 0) job.world.receive(first.all(), 1).get();
    reduced.get();
    if (job.rank == 0) job.world.send(second.all(), 1).get();
    if (job.rank == 1) early.get();
    CHECK(sum.read().back() == job.triangle());
    if (job.rank <= 1) CHECK(std::pair(first.read().back(), second.read().back()) == std::pair(1, 0));
}

TEST_CASE("messages and collectives may be under way together") {
    const GpuJob job;
    std::deque<Array<int>> arrays;
    for (int index = 0; index < 60; ++index) arrays.emplace_back(job, 20, job.rank + 1);
    const int previous = (job.rank + job.size - 1) % job.size;
    std::vector<Future<>> calls;
    for (int index = 0; index < 60; index += 3) {
        calls.push_back(job.world.send(arrays[index].all(), (job.rank + 1) % job.size));
        calls.push_back(job.world.receive(arrays[index + 1].all(), previous));
        if (index % 4 == job.rank % 4) pause_for(3ms);
        calls.push_back(job.world.allreduce(arrays[index + 2].all()));
    }
    for (Future<>& call : calls) call.get();
    if (the_double() != nullptr && job.size > 1 && uses_nccl_for_messages()) CHECK(work_done()["ncclSend"] == 20);
    for (int index = 0; index < 60; index += 3) {
        CHECK(arrays[index + 1].read().back() == previous + 1);
        CHECK(arrays[index + 2].read().back() == job.triangle());
    }
}

TEST_CASE("sets of two priorities may launch new sizes at once") {
    const GpuJob job;
    const ProcessSet high = job.world.duplicate({.high_priority = true});
    const Array<int> first(job, 30, 1);
    const Array<int> second(job, 30, 1);
    for (std::size_t count = 30; count > 0; --count) {
        Future<> normal = job.world.allreduce(first.part(0, count), {.op = Op::max});
        high.allreduce(second.part(0, count), {.op = Op::max}).get();
        normal.get();
    }
    CHECK(first.read() == second.read());
}

TEST_CASE("a message of another length is a mismatch, and never reaches NCCL") {
    const GpuJob job;
    SKIP_IF(job.size == 1);
    const ProcessSet pair = job.world.subset({0, 1});
    if (!pair.included()) return;
    const Array<int> data(job, 10 + job.rank, 0);
    check_error(error_of(job.rank == 0 ? pair.send(data.all(), 1) : pair.receive(data.all(), 0)), Errc::mismatch,
                {"expects 11 int32 elements, but the message has 10"});
}

TEST_CASE("a receive on a device may take less, from any rank, and may be withdrawn") {
    const GpuJob job;
    const int previous = (job.rank + job.size - 1) % job.size;
    for (const std::size_t count : {0, 5, 1'100'000}) {
        for (const bool sent_on_device : {false, true}) {
            const Array<int> sent(job, count, job.rank, sent_on_device);
            const Array<int> room(job, count + 1, -1);
            CHECK(job.world.receive(room.all(), previous, {.tag = 1}).cancel());
            Future<> send = job.world.send(sent.all(), (job.rank + 1) % job.size);
            const Received got = job.world.receive_up_to(room.all(), any_rank).get();
            send.get();
            CHECK(std::pair(got.from, got.count) == std::pair(previous, count));
            std::vector expected(count, previous);
            expected.push_back(-1);
            CHECK(is_same(room.read(), expected));
        }
    }
}

TEST_CASE("a message that was handed over leaves its buffer to later messages on that stream") {
    const GpuJob job;
    SKIP_IF(job.size == 1 || the_double() == nullptr || !uses_nccl_for_messages());
    const ProcessSet pair = job.world.subset({0, 1});
    if (!pair.included()) return;
    const int peer = 1 - job.rank;
    Array<int> data(job, 100, 0);
    const auto pass_on = [&](int turn) {
        return turn % 2 == job.rank ? pair.send(data.all(), peer) : pair.receive(data.all(), peer);
    };
    pass_on(0).get();  // which forms the communicator
    data.write(std::vector<int>(100, job.rank + 7));

    std::vector<Future<>> calls;
    for (int turn = 0; turn < 12; ++turn) {
        calls.push_back(pass_on(turn));
        CHECK_NOTHROW(job.hand_over(calls.back()).get());
    }
    for (Future<>& call : calls) call.get();
    CHECK(is_same(data.read(), std::vector<int>(100, 7)));
}

#ifndef TEST_OPENCL
TEST_CASE("a message whose stream is held up holds up no other, and takes no thread of its own") {
    const GpuJob job;
    SKIP_IF(job.size == 1 || the_double() == nullptr);
    const ProcessSet pair = job.world.subset({0, 1});
    if (!pair.included()) return;
    const Array<int> held(job, 100, job.rank);
    const Array<int> source(job, 1, job.rank);
    CHECK(source.read().back() == job.rank);
    const auto pass_on = [&](Buffer buffer, int tag) {
        return job.rank == 0 ? pair.send(buffer, 1, {.tag = tag}) : pair.receive(buffer, 0, {.tag = tag});
    };
    for (const int held_rank : {0, 1}) {
        std::optional<Gate> gate;
        if (job.rank == held_rank) gate.emplace(job.stream);
        std::vector<Future<>> calls;
        for (int tag = 0; tag < 100; ++tag) calls.push_back(pass_on(held.part(tag, 1), tag));
        pass_on(cuda::Span(source.span().data(), 1), 100).get();
        const std::filesystem::directory_iterator threads("/proc/self/task");
        if (gate) CHECK(std::ranges::distance(threads) < 50);
        if (gate) gate->open();
        for (Future<>& call : calls) call.get();
    }
    CHECK(held.read().back() + source.read().back() == 0);
}
#endif

TEST_CASE("two receives into one device buffer are refused without a hand-over") {
    const GpuJob job;
    const ProcessSet alone = job.world.subset({job.rank});
    const Array<int> data(job, 100, 0);
    Future<> first = alone.receive(data.all(), 0);
    check_error(error_of(alone.receive(data.part(50, 10), 0)), Errc::invalid_argument, {"still belongs to receive"});
    check_error(error_of(std::move(first)), Errc::invalid_argument);
}
