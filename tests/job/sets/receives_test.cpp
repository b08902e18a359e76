// Receives that take less than their buffer, come from any rank, wait for ever or are withdrawn.
#include <array>
#include <map>
#include <random>

#include "job/sets/numbers.hpp"
#include "support/job.hpp"
#include "support/logged.hpp"

using namespace std::chrono_literals;
using namespace tutti;
using namespace tutti::test;

namespace {

constexpr MessageOptions listening{.timeout = forever};

/// One message of a random exchange. Its elements count up from `first`.
struct Planned {
    int from;
    int to;
    int tag;
    std::size_t count;
    int first;
};

std::vector<Planned> plan_exchange(unsigned seed, int ranks) {
    constexpr std::array<std::size_t, 8> limits{2, 2, 50, 50, 50, 30'000, 30'000, 1'300'000};
    std::mt19937 random(seed);
    const auto below = [&](std::size_t end) { return static_cast<int>(random() % end); };
    std::vector<Planned> plan(30);
    for (Planned& one : plan)
        one = {below(ranks), below(ranks), below(3), random() % limits.at(below(limits.size())), below(1'000'000)};
    return plan;
}

}  // namespace

TEST_CASE("receive_up_to says who sent how much, and leaves the rest of the buffer alone") {
    const Job job;
    const int sender = job.size - 1;
    for (const std::size_t count : {std::size_t{0}, std::size_t{3}, std::size_t{70'000}, large}) {
        const std::vector<int> sent = counting(count);
        Future<> send = job.is_last() ? job.world.send(sent, 0) : Future<>();
        if (job.rank == 0) {
            std::vector room(count + 2, -1);
            const auto [from, received] = job.world.receive_up_to(room, sender).get();
            CHECK(from == sender);
            CHECK(received == count);
            CHECK(std::ranges::equal(std::span(room).first(count), sent));
            CHECK(room[count] == -1);
        }
        if (send.valid()) send.get();
    }
}

TEST_CASE("a shaped receive counts rows") {
    const Job job;
    const std::vector<int> sent = counting(6);
    std::vector<int> room(15);
    job.world.send(shaped(sent, 2, 3), job.rank).get();
    CHECK(job.world.receive_up_to(shaped(room, 5, 3), job.rank).get().count == 2);
}

TEST_CASE("a message that is longer than the buffer fails the set, and is not written") {
    const Job job;
    for (const std::size_t count : {std::size_t{5}, large}) {
        const ProcessSet set = job.world.duplicate();
        const std::vector<int> sent = counting(count);
        std::vector room(4, -1);
        const Error error = error_of([&] {
            if (job.is_last()) set.send(sent, 0).get();
            if (job.rank == 0) set.receive_up_to(room, any_rank).get();
            set.barrier().get();
        });
        check_error(error, Errc::mismatch,
                    {"receive_up_to from any rank", "at most 4 int32", "has " + std::to_string(count) + " int32"});
        CHECK(error.ranks() == std::vector{job.size - 1});
        CHECK(room == std::vector(4, -1));
    }
}

TEST_CASE("values of any size are sent, and need not outlive the call") {
    const Job job;
    using Table = std::map<std::string, std::vector<int>>;
    const int previous = (job.rank + job.size - 1) % job.size;
    for (const std::size_t count : {std::size_t{0}, std::size_t{40'000}, large}) {
        Future<> send = job.world.send_value(Table{{"numbers", counting(count, job.rank)}}, (job.rank + 1) % job.size);
        const Table table = job.world.receive_value<Table>(count > 0 ? previous : any_rank).get();
        CHECK(table == Table{{"numbers", counting(count, previous)}});
        send.get();
    }
}

TEST_CASE("a value of another type, or a buffer in its place, is a mismatch") {
    const Job job;
    const ProcessSet first = job.world.subset({job.rank});
    first.send_value(1.0F, 0).get();
    check_error(error_of(first.receive_value<int>(0)), Errc::mismatch,
                {"expects a value of type int32", "is a value of type float32"});
    const ProcessSet second = job.world.subset({job.rank});
    std::array<std::byte, 4> room{};
    second.send_value(1, 0).get();
    check_error(error_of(second.receive(room, 0)), Errc::mismatch, {"is a value of type int32"});
    const ProcessSet third = job.world.subset({job.rank});
    const std::array numbers{1.0, 2.0};
    third.send(numbers, 0).get();
    check_error(error_of(third.receive_value<int>(0)), Errc::mismatch, {"of type int32", "has 2 float64 elements"});
}

TEST_CASE("a mismatch names the type of a value that comes from another rank, and has a name") {
    const Job job;
    const ProcessSet set = job.world.duplicate();
    const MessageOptions named{.name = "loss"};
    const Error error = error_of([&] {
        if (job.is_last()) {
            set.send_value(1, 0, named).get();
            set.send_value(1.0, 0, named).get();
        }
        for (int turn = 0; job.rank == 0 && turn < 2; ++turn) set.receive_value<int>(any_rank, named).get();
        set.barrier().get();
    });
    check_error(error, Errc::mismatch, {"of type int32", "is a value of type float64"});
}

TEST_CASE("senders whose messages wait take turns, and each keeps its order") {
    const Job job;
    constexpr int each = 1000;
    for (int number = 0; job.rank > 0 && number < each; ++number) job.world.send(std::span(&number, 1), 0).get();
    // A sender's last message shows that its earlier ones have come.
    if (job.rank > 0) return job.world.send_value(true, 0, {.tag = 1}).get();
    for (int sender = 1; sender < job.size; ++sender) job.world.receive_value<bool>(sender, {.tag = 1}).get();

    std::vector<int> taken(job.size);
    for (int turn = 0; turn < each * (job.size - 1); ++turn) {
        std::array number{-1};
        const int from = job.world.receive_up_to(number, any_rank).get().from;
        REQUIRE(number[0] == taken.at(from)++);
        REQUIRE(number[0] == turn / (job.size - 1));
    }
}

TEST_CASE("a thousand sends to every rank finish before a barrier and their receives") {
    const Job job;
    for (int sender = 0; sender < job.size; ++sender) {
        const int receiver = (sender + job.size - 1) % job.size;  // whom the barrier does not make wait for the sender
        std::array data{0.0};
        for (; job.rank == sender && data[0] < 1000; ++data[0]) job.world.send(data, receiver).get();
        job.world.barrier().get();
        for (int number = 0; job.rank == receiver && number < 1000; ++number) {
            job.world.receive(data, sender).get();
            REQUIRE(data[0] == number);
        }
    }
}

TEST_CASE("sends finish while their receiver does not call tutti at all") {
    const Job job;
    std::array data{0};
    for (; job.is_last() && data[0] < 1000; ++data[0]) job.world.send(data, 0).get();
    if (job.is_last()) job.cue(0);
    if (job.rank == 0) job.await_cue();
    for (int number = 0; job.rank == 0 && number < 1000; ++number) job.world.receive(data, job.size - 1).get();
    if (job.rank == 0) CHECK(data[0] == 999);
}

TEST_CASE("sends finish although collectives that the receiver has yet to call fill the way to it") {
    const Job job;
    std::vector<ProcessSet> pairs;
    while (job.rank <= 1 && pairs.size() < 100) pairs.push_back(job.world.subset({0, 1}));
    std::vector<int> data(256);
    std::array word{0};
    std::vector<Future<>> calls;
    if (job.rank == 0) {
        while (calls.size() < 200) calls.push_back(job.world.send(data, 1));
        for (const ProcessSet& pair : pairs) calls.push_back(pair.broadcast(word));
        calls[199].get();
        job.cue(1);
    } else if (job.rank == 1) {
        job.await_cue();
        for (const ProcessSet& pair : pairs) pair.broadcast(word).get();
        for (int got = 0; got < 200; ++got) job.world.receive(data, 0).get();
    }
}

TEST_CASE("the receive that was called first gets a message, whether or not it names the sender") {
    const Job job;
    const ProcessSet own = job.world.subset({job.rank});
    std::array receives{own.receive_value<int>(0), own.receive_value<int>(any_rank), own.receive_value<int>(0)};
    for (int number = 0; number < 3; ++number) own.send_value(number, 0).get();
    for (int number = 0; number < 3; ++number) CHECK(receives.at(number).get() == number);
}

TEST_CASE("a receive can be withdrawn until it is matched, and the message waits for the next one") {
    Job job;
    const int previous = (job.rank + job.size - 1) % job.size;
    std::array untouched{-1};
    Future<> cancelled = job.world.receive(untouched, previous);
    CHECK(cancelled.cancel());
    CHECK_FALSE(cancelled.cancel());
    check_error(error_of(std::move(cancelled)), Errc::cancelled, {"receive from rank", "was cancelled"});
    CHECK_FALSE(Future<>().cancel());
    (void)job.world.receive_up_to(untouched, any_rank);
    CHECK_THROWS_AS(
        [&] {
            const Future<int> unwound = job.world.receive_value<int>(previous);
            throw std::logic_error("the program's own");
        }(),
        std::logic_error);

    Future<> barrier = job.world.barrier();
    CHECK_FALSE(barrier.cancel());
    barrier.get();
    const std::vector<int> sent = counting(large, job.rank);
    Future<> send = job.world.send(sent, (job.rank + 1) % job.size);
    CHECK_FALSE(send.cancel());
    job.world.send_value(0, (job.rank + 1) % job.size, {.tag = 1}).get();
    job.world.receive_value<int>(previous, {.tag = 1}).get();
    std::vector<int> room(large);
    Future<> matched = job.world.receive(room, previous);
    CHECK_FALSE(matched.cancel());
    matched.get();
    send.get();
    CHECK(room == counting(large, previous));
    CHECK(untouched[0] == -1);
    CHECK_NOTHROW(job.runtime.leave());
}

TEST_CASE("an operation that waits for ever has no deadline and no stall warning") {
    const Logged logged;
    const Job job(Config{.timeout = 20ms, .stall_warning = 20ms});
    if (job.rank > 0) pause_for(200ms);
    job.world.barrier({.timeout = forever}).get();
    if (job.rank == 0) CHECK(job.world.receive_value<int>(any_rank, listening).get() == 7);
    if (job.is_last()) {
        pause_for(200ms);
        job.world.send_value(7, 0, listening).get();
    }
    CHECK(logged.count("has waited") == 0);
}

TEST_CASE("a receive that listens ends without harm when its peers leave, or its own rank does") {
    Job job;
    Future<int> from_any = job.world.receive_value<int>(any_rank, listening);
    Future<int> from_self = job.world.receive_value<int>(job.rank, listening);
    job.world.barrier().get();
    if (job.rank == 0) {
        check_error(error_of(std::move(from_any)), Errc::peer_lost, {"from any rank", "left the job"});
        CHECK_FALSE(job.world.failed());
    }
    CHECK_NOTHROW(job.runtime.leave());
    check_error(error_of(std::move(from_self)), Errc::closed, {"left the job"});
}

TEST_CASE("a receive from any rank outlasts members that leave, until none is left") {
    Job job;
    if (job.rank == 1) {
        job.await_cue();
        return job.world.send_value(7, 0).get();
    }
    if (job.rank > 1) return;
    Future<int> receive = job.world.receive_value<int>(any_rank);
    for (int other = 2; other < job.size; ++other) error_of(job.world.receive_value<int>(other, listening));
    job.cue(1);
    CHECK(receive.get() == 7);
    check_error(error_of(job.world.receive_value<int>(any_rank)), Errc::peer_lost, {"left the job"});
}

TEST_CASE("a receive from any rank fails once a member has left after an exception, while others stay") {
    try {
        const Job job;
        if (job.is_last()) throw std::logic_error("the program's own");
        const Error error = error_of(job.world.receive_value<int>(any_rank, listening));
        check_error(error, Errc::peer_lost, {"after an exception"});
        CHECK(error.ranks() == std::vector{job.size - 1});
    } catch (const std::logic_error& error) {
        CHECK(std::string_view(error.what()) == "the program's own");
    }
}

TEST_CASE("tasks may share a tag on both sides where they receive from any rank") {
    Job job;
    const auto serve = [](ProcessSet set) -> Task<int> {
        int sum = 0;
        for (int turn = 0; turn < 3 * (set.size() - 1); ++turn) sum += co_await set.receive_value<int>(any_rank);
        co_return sum;
    };
    const auto ask = [](ProcessSet set) -> Task<> {
        for (int turn = 0; turn < 2; ++turn) {
            co_await set.send_value(1, 0);
            co_await sleep_for(1ms);
        }
    };
    if (job.rank > 0) return job.runtime.run(when_all(ask(job.world), ask(job.world), ask(job.world)));
    const auto [first, second] = job.runtime.run(when_all(serve(job.world), serve(job.world)));
    CHECK(first + second == 6 * (job.size - 1));
}

TEST_CASE("a receive from any rank times out, and names those that could have sent") {
    const Job job;
    const Error error = error_of([&] {
        if (job.rank == 0) job.world.receive_value<int>(any_rank, {.timeout = 50ms}).get();
        job.world.barrier().get();
    });
    check_error(error, Errc::timeout, {"receive_value from any rank"});
    CHECK(std::ssize(error.ranks()) == job.size - 1);
}

TEST_CASE("random exchanges arrive whole and in order, however they are received") {
    const Job job;
    for (unsigned seed = 0; seed < 6; ++seed) {
        const std::vector<Planned> plan = plan_exchange(seed, job.size);
        std::vector<std::vector<int>> buffers;
        std::vector<Future<>> sends;
        for (const Planned& one : plan) {
            if (one.from != job.rank) continue;
            sends.push_back(
                job.world.send(buffers.emplace_back(counting(one.count, one.first)), one.to, {.tag = one.tag}));
        }
        if (seed % 2 == 0) job.world.barrier().get();

        std::vector<Planned> due;
        std::ranges::copy_if(plan, std::back_inserter(due), [&](const Planned& one) { return one.to == job.rank; });
        std::mt19937 random(seed + job.rank);
        std::vector<int> room(1'300'000);
        while (!due.empty()) {
            const Planned wanted = due[random() % due.size()];
            const int peer = random() % 2 == 0 ? wanted.from : any_rank;
            Future<Received> receive = job.world.receive_up_to(room, peer, {.tag = wanted.tag});
            if (random() % 4 == 0 && receive.cancel()) continue;
            const Received got = receive.get();
            const auto first = std::ranges::find_if(
                due, [&](const Planned& one) { return one.from == got.from && one.tag == wanted.tag; });
            REQUIRE(first != due.end());
            REQUIRE((peer == any_rank || peer == got.from));
            REQUIRE(std::vector(room.data(), room.data() + got.count) == counting(first->count, first->first));
            due.erase(first);
        }
        for (Future<>& send : sends) send.get();
        job.world.barrier().get();
    }
}
