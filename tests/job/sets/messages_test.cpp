// send and receive. It takes exactly two ranks.
#include <array>
#include <climits>
#include <numeric>

#include "job/sets/heap.hpp"
#include "job/sets/numbers.hpp"
#include "support/job.hpp"
#include "support/logged.hpp"

using namespace std::chrono_literals;
using namespace tutti;
using namespace tutti::test;

namespace {

int receive_one(const ProcessSet& set, int from, int tag = 0) {
    int number = -1;
    set.receive(std::span(&number, 1), from, {.tag = tag}).get();
    return number;
}

void get_all(std::vector<Future<>>& futures) {
    for (Future<>& future : futures) future.get();
}

/// The receiver fails with `parts` in the text, and the sender at the latest in the next barrier.
template <class Sent, class Room>
void check_mismatch(const Job& job, Sent&& sent, Room&& room, std::initializer_list<std::string_view> parts,
                    std::string_view name = {}) {
    const ProcessSet set = job.world.duplicate();
    const Error error = error_of([&] {
        if (job.rank == 1) return set.receive(room, 0).get();
        set.send(sent, 1, {.name = name}).get();
        set.barrier().get();
    });
    check_error(error, Errc::mismatch, parts);
    check_error(error, Errc::mismatch, {"receive from rank 0", "messages_test.cpp:"});
}

}  // namespace

TEST_CASE("messages of any size cross, and reach oneself") {
    const Job job;
    for (const int peer : {1 - job.rank, job.rank}) {
        for (const std::size_t count : {std::size_t{0}, std::size_t{1}, std::size_t{4099}, large}) {
            for (const bool receives_first : {false, true}) {
                const std::vector<int> out = counting(count, job.rank);
                std::vector in(count, -1);
                Future<> first = receives_first ? job.world.receive(in, peer) : job.world.send(out, peer);
                (receives_first ? job.world.send(out, peer) : job.world.receive(in, peer)).get();
                first.get();
                CHECK(in == counting(count, peer));
            }
        }
    }
}

TEST_CASE("an empty message is still awaited") {
    const Job job;
    const std::span<int> nothing;
    if (job.rank == 0) {
        job.world.barrier().get();
        job.await_cue();
        return job.world.send(nothing, 1).get();
    }
    Future<> signal = job.world.receive(nothing, 0);
    job.world.barrier().get();
    CHECK_FALSE(signal.ready());
    job.cue(0);
    signal.get();
}

TEST_CASE("messages match by tag, and in order within a tag") {
    const Job job;
    const std::array tags{0, 1, -1, INT_MAX, INT_MIN};
    const std::vector<int> numbers = counting(2 * tags.size());
    if (job.rank == 0) {
        std::vector<Future<>> sends;
        for (const int& number : numbers) {
            sends.push_back(job.world.send(std::span(&number, 1), 1, {.tag = tags.at(number % tags.size())}));
        }
        return get_all(sends);
    }
    for (int index = std::ssize(tags) - 1; index >= 0; --index) {
        CHECK(receive_one(job.world, 0, tags.at(index)) == index);
        CHECK(receive_one(job.world, 0, tags.at(index)) == index + std::ssize(tags));
    }
}

TEST_CASE("a small message does not overtake a large one with its tag, but one with another tag may") {
    const Job job;
    std::vector<int> bulk = job.rank == 0 ? counting(large) : std::vector<int>(large);
    if (job.rank == 0) {
        const std::array same{1};
        const std::array other{2};
        std::array sends{job.world.send(bulk, 1), job.world.send(same, 1), job.world.send(other, 1, {.tag = 9})};
        for (Future<>& send : sends) send.get();
        return;
    }
    CHECK(receive_one(job.world, 0, 9) == 2);
    job.world.receive(bulk, 0).get();
    CHECK(bulk == counting(large));
    CHECK(receive_one(job.world, 0) == 1);
}

TEST_CASE("messages take no place in the order of collectives") {
    const Job job;
    const std::array message{7};
    std::array data{job.rank + 1};
    Future<> sent = job.rank == 0 ? job.world.send(message, 1) : Future<>();
    job.world.broadcast(data).get();
    CHECK(data[0] == 1);
    if (job.rank == 0) return sent.get();
    CHECK(receive_one(job.world, 0) == 7);
}

TEST_CASE("thousands of messages may be outstanding, with one tag or each with its own") {
    const Job job;
    constexpr int count = 3000;
    for (const bool has_own_tag : {false, true}) {
        for (const int first_to_start : {0, 1}) {
            std::vector<int> numbers = job.rank == 0 ? counting(count) : std::vector(count, -1);
            std::vector<Future<>> futures;
            if (job.rank != first_to_start) job.world.barrier().get();
            for (int turn = 0; turn < count; ++turn) {
                const int index = has_own_tag && job.rank == 1 ? count - 1 - turn : turn;
                const std::span one(&numbers[index], 1);
                const MessageOptions options{.tag = has_own_tag ? index : 0};
                futures.push_back(job.rank == 0 ? job.world.send(one, 1, options) : job.world.receive(one, 0, options));
            }
            if (job.rank == first_to_start) job.world.barrier().get();
            get_all(futures);
            CHECK(numbers == counting(count));
        }
    }
}

TEST_CASE("tags that are no longer used take no memory") {
    const Job job;
    const auto transfer = [&](int first_tag, int last_tag) {
        for (int tag = first_tag; tag <= last_tag; ++tag) {
            if (job.rank == 0) job.world.send(std::span(&tag, 1), 1, {.tag = tag}).get();
            if (job.rank == 1) REQUIRE(receive_one(job.world, 0, tag) == tag);
            if (tag % 500 == 0) job.world.barrier().get();  // so that few are pending at once
        }
    };
    transfer(0, 999);
    const std::ptrdiff_t bytes = live_heap_bytes();
    transfer(1000, 20'000);
    CHECK(live_heap_bytes() - bytes < 1 << 20);
}

TEST_CASE("a sender that runs ahead is held back, and the receiver's memory does not grow") {
    const Job job;
    for (const auto& [count, messages] : {std::pair<std::size_t, int>{1, 40'000}, {250'000, 100}}) {
        std::vector<int> data = counting(count);
        job.world.barrier().get();
        const std::ptrdiff_t bytes = live_heap_bytes();
        std::vector<Future<>> sends;
        for (int sent = 0; job.rank == 0 && sent < messages; ++sent) sends.push_back(job.world.send(data, 1));
        for (int turn = 0; turn < 100; ++turn) job.world.barrier().get();  // the receiver takes in whatever comes
        if (job.rank == 0) CHECK(std::ranges::count_if(sends, &Future<>::ready) <= (count == 1 ? 32'768 : 4));
        if (job.rank == 1) CHECK(live_heap_bytes() - bytes < 16 << 20);
        job.world.barrier().get();
        for (int got = 0; job.rank == 1 && got < messages; ++got) job.world.receive(data, 0).get();
        get_all(sends);
        CHECK(data == counting(count));
    }
}

TEST_CASE("a message that is not what its receiver expects fails both, and is not written") {
    const Job job;
    const std::vector<int> sent = counting(large);
    std::vector room(8, -1);
    const std::span<const int> six(sent.data(), 6);
    const auto first = [&](std::size_t count) { return std::span(room).first(count); };
    check_mismatch(job, six, first(4), {"expects 4 int32", "has 6 int32"});
    check_mismatch(job, six, first(7), {"expects 7 int32", "has 6 int32"});
    check_mismatch(job, six, first(0), {"expects 0 int32", "has 6 int32"});
    check_mismatch(job, six.first(0), first(1), {"expects 1 int32", "has 0 int32"});
    check_mismatch(job, sent, first(1), {"has 3000001 int32"});
    check_mismatch(job, six, Buffer(room.data(), 6, ElementType::float32), {"expects 6 float32", "has 6 int32"});
    check_mismatch(job, shaped(six, 2, 3), shaped(first(6), 3, 2), {"shape"});
    check_mismatch(job, six, first(6), {"name"}, "weights");
    CHECK(room == std::vector(8, -1));
}

TEST_CASE("a send and a receive that share a buffer are refused, if both are unfinished") {
    const Job job;
    std::vector<int> data(large);
    for (const bool receives_first : {false, true}) {
        const ProcessSet own = job.world.subset({job.rank});
        const std::span last = std::span(data).last(1);
        Future<> first = receives_first ? own.receive(last, 0) : own.send(data, 0);
        Future<> second = receives_first ? own.send(data, 0) : own.receive(last, 0);
        check_error(error_of(std::move(second)), Errc::invalid_argument, {"still belongs to", "use another buffer"});
        check_error(error_of(std::move(first)), Errc::invalid_argument);
    }
}

TEST_CASE("a receive that shares memory is refused, however many messages are unfinished") {
    const Job job;
    std::vector<int> data(large);
    std::vector<int> others(200);
    for (const int between : {0, 7, 8, 9, 200}) {
        for (const auto& [first_receives, second_receives] : {std::pair{false, true}, {true, false}, {true, true}}) {
            const ProcessSet own = job.world.subset({job.rank});
            const auto start = [&](bool receives, std::span<int> buffer, int tag) {
                return receives ? own.receive(buffer, 0, {.tag = tag}) : own.send(buffer, 0, {.tag = tag});
            };
            std::vector<Future<>> futures;
            futures.push_back(start(first_receives, data, -7));
            for (int tag = 0; tag < between; ++tag) futures.push_back(start(true, {&others[tag], 1}, tag));
            REQUIRE_FALSE(futures[0].ready());
            futures.push_back(start(second_receives, {&data[large / 2], 1}, -1));
            for (Future<>& future : futures)
                check_error(error_of(std::move(future)), Errc::invalid_argument, {"still belongs to", "tag -7"});
        }
    }
}

TEST_CASE("sends may share memory, and a buffer is free again once its receive has ended") {
    const Job job;
    const ProcessSet own = job.world.subset({job.rank});
    const std::vector<int> sent = counting(large);
    std::vector<int> room(large);
    std::vector<int> numbers(20);
    std::vector<Future<>> sends;
    std::vector<Future<>> receives;
    for (int& number : numbers) {
        receives.push_back(own.receive(std::span(&number, 1), 0, {.tag = 1}));
        sends.push_back(own.send(sent, 0));
    }
    CHECK(receives[0].cancel());
    receives[0] = own.receive(std::span(numbers).first(1), 0, {.tag = 1});
    for (int turn = 0; turn < 20; ++turn) {
        own.send(std::span(sent).subspan(7, 1), 0, {.tag = 1}).get();
        own.receive(room, 0).get();
    }
    get_all(sends);
    get_all(receives);
    CHECK(numbers == std::vector(20, 7));
    CHECK(room == sent);
}

TEST_CASE("a peer outside the set is refused") {
    const Job job;
    std::array data{0};
    check_error(error_of(job.world.duplicate().send(data, 2)), Errc::invalid_argument, {"peer 2", "0 to 1"});
    check_error(error_of(job.world.duplicate().receive(data, -1)), Errc::invalid_argument, {"peer -1"});
    check_error(error_of(job.world.duplicate().send(data, any_rank)), Errc::invalid_argument, {"any_rank"});
}

TEST_CASE("a message that nobody meets times out, names the peer, and fails its set alone") {
    const Job job;
    std::vector<int> data(large);
    const MessageOptions brief{.tag = -5, .timeout = 50ms};
    for (const bool sends : {false, true}) {
        const ProcessSet set = job.world.duplicate();
        const auto start = [&] { return sends ? set.send(data, 1, brief) : set.receive(data, 1, brief); };
        const Error error = error_of(job.rank == 0 ? start() : set.barrier());
        check_error(error, Errc::timeout, {sends ? "send to rank 1" : "receive from rank 1", "tag -5"});
        CHECK(error.ranks() == std::vector{1});
    }
    CHECK(job.world.all(true).get());
}

TEST_CASE("what a peer sent before it left is received, and nothing more is awaited") {
    Job job;
    const ProcessSet other = job.world.duplicate();
    const std::array message{7};
    if (job.rank == 1) {
        job.world.send(message, 0).get();
        job.runtime.leave();
        return job.cue(0);
    }
    job.await_cue();
    std::vector<int> data(large);
    check_error(error_of(other.send(data, 1)), Errc::peer_lost, {"send to rank 1", "left"});
    CHECK(receive_one(job.world, 1) == 7);
    check_error(error_of(job.world.receive(data, 1)), Errc::peer_lost, {"receive from rank 1", "left"});
}

TEST_CASE("a send that is held back goes once earlier messages are received, without a receive of its own") {
    const Job job;
    std::vector<int> data = counting(300'000);  // three fit into the budget
    for (int turn = 0; turn < 5; ++turn) {
        if (job.rank == 0) job.world.send(data, 1).get();
        if (job.rank == 1 && turn < 2) job.world.receive(data, 0).get();
    }
    job.world.barrier().get();
    for (int turn = 0; job.rank == 1 && turn < 3; ++turn) job.world.receive(data, 0).get();
    CHECK(data == counting(300'000));
}

TEST_CASE("the stall warning says why a send is held back") {
    const Logged logged;
    const Job job(Config{.stall_warning = 50ms});
    std::vector<int> data(large);
    const std::span<int> most = std::span(data).first(1'000'000);
    if (job.rank == 1) {
        job.await_cue();
        for (const std::span<int> part : {most, most, std::span(data)}) job.world.receive(part, 0).get();
        return;
    }
    std::array sends{job.world.send(most, 1), job.world.send(most, 1), job.world.send(data, 1)};
    CHECK(comes_true(
        [&] { return logged.count("held back, because that rank has yet to receive earlier messages") > 0; }));
    job.cue(1);
    for (Future<>& send : sends) send.get();
}

TEST_CASE("messages to a set that the peer has dropped do not use up the room for others") {
    const Job job;
    std::optional<ProcessSet> dropped = job.world.duplicate();
    if (job.rank == 1) dropped.reset();
    job.world.barrier().get();
    const std::vector<int> data(10'000);
    for (int turn = 0; dropped && turn < 300; ++turn)
        REQUIRE_NOTHROW(dropped->send(data, 1, {.timeout = std::chrono::seconds(20)}).get());
    job.world.barrier().get();
}

TEST_CASE("a peer that leaves fails the messages that are waiting for it") {
    const Job job;
    if (job.rank == 1) return job.await_cue();
    const std::vector<int> out(large);
    std::array in{0};
    std::array futures{job.world.duplicate().send(out, 1), job.world.duplicate().receive(in, 1)};
    job.cue(1);
    for (Future<>& future : futures) {
        const Error error = error_of(std::move(future));
        check_error(error, Errc::peer_lost, {"left"});
        CHECK(error.ranks() == std::vector{1});
    }
}

TEST_CASE("a small send that is held back behind a large one goes once that one is received") {
    const Job job;
    std::vector<std::vector<int>> messages;
    for (const std::size_t count : {3 << 18, 1 << 18, 2 << 18, 2}) messages.emplace_back(count);
    std::vector<Future<>> sends;
    for (int tag = 0; job.rank == 0 && tag < 4; ++tag) sends.push_back(job.world.send(messages[tag], 1, {.tag = tag}));
    job.world.barrier().get();
    for (int tag = 1; job.rank == 1 && tag <= 2; ++tag) job.world.receive(messages[tag], 0, {.tag = tag}).get();
    get_all(sends);
    CHECK(job.world.all(true).get());
    for (int tag = 0; job.rank == 1 && tag <= 3; tag += 3) job.world.receive(messages[tag], 0, {.tag = tag}).get();
}

TEST_CASE("a send without a deadline still ends when its peer has dropped the set") {
    const Job job;
    std::optional<ProcessSet> set = job.world.duplicate();
    if (job.rank == 1) set.reset();
    const std::vector<int> data(large);
    if (set) check_error(error_of(set->send(data, 1, {.timeout = forever})), Errc::peer_lost, {"dropped"});
    job.world.barrier().get();
}
