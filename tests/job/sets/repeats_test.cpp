// A call that is repeated skips its checks and its planning, and may end within the call. None of that may show.
#include <array>
#include <ctime>
#include <functional>
#include <numeric>
#include <thread>

#include "support/job.hpp"

using namespace tutti;
using namespace tutti::test;

namespace {

/// Enough for a call to be prepared, even after others that resemble it.
constexpr int repeats = 20;

using Ints = std::span<int>;

/// Repeats `call` on a new set, and returns the error of the different call that follows.
Error error_after(const Job& job, const std::function<Future<>(const ProcessSet&, bool is_last)>& call) {
    const ProcessSet set = job.world.duplicate();
    for (int turn = 0; turn < repeats; ++turn) call(set, false).get();
    job.world.barrier().get();
    return error_of(call(set, true));
}

}  // namespace

TEST_CASE("a repeated collective works on the buffers of each call, in place or not") {
    const Job job;
    for (const std::size_t count : {1, 700, 30'000}) {
        std::vector<int> memory(4 * count);
        const auto quarter = [&](int index) { return Ints(memory).subspan(index % 4 * count, count); };
        for (int turn = 0; turn < 3 * repeats; ++turn) {
            const Ints in = quarter(turn);
            const Ints out = quarter(turn + turn % 3);
            std::ranges::fill(memory, -1);
            std::ranges::fill(in, turn * (job.rank + 1));
            job.world.allreduce(in, out).get();
            REQUIRE(std::ranges::count(out, turn * job.triangle()) == std::ssize(out));
            REQUIRE(std::ranges::count(memory, -1) == (turn % 3 == 0 ? 3 : 2) * std::ssize(out));
        }
    }
}

TEST_CASE("calls that differ in one argument do not stand in for each other") {
    const Job job;
    for (int turn = 0; turn < 8 * repeats; ++turn) {
        const int choice = turn / repeats % 2;
        std::array<int, 1> whole{job.rank + 1};
        job.world.allreduce(whole, {.op = choice == 0 ? Op::min : Op::max}).get();
        REQUIRE(whole[0] == (choice == 0 ? 1 : job.size));

        whole = {job.rank + 1};
        job.world.allreduce(whole, {.postscale = 1.0 + choice}).get();
        REQUIRE(whole[0] == (1 + choice) * job.triangle());

        std::array<float, 1> real{0.5F};
        job.world.allreduce(real).get();
        REQUIRE(real[0] == 0.5F * static_cast<float>(job.size));

        whole = {job.rank};
        job.world.broadcast(whole, {.root = choice}).get();
        REQUIRE(whole[0] == choice);
    }
}

TEST_CASE("a repeated ragged call follows the counts of each call") {
    const Job job;
    const int total = job.triangle();
    for (int turn = 0; turn < 8 * repeats; ++turn) {
        std::vector<std::size_t> counts(job.size);
        std::iota(counts.begin(), counts.end(), 1);
        if (turn / repeats % 2 == 1) std::swap(counts[0], counts[1]);  // the other ranks' buffers stay as long
        std::vector<int> expected;
        for (int rank = 0; rank < job.size; ++rank) expected.insert(expected.end(), counts[rank], rank + turn);

        const std::vector<int> own(counts[job.rank], job.rank + turn);
        std::vector<int> all(total);
        job.world.allgather_ragged(own, all, counts).get();
        REQUIRE(all == expected);

        std::vector<int> share(own.size());
        job.world.reduce_scatter_ragged(all, share, counts).get();
        REQUIRE(share == std::vector(own.size(), job.size * own[0]));

        std::vector<int> shares(own.size() * job.size);
        job.world.alltoall_ragged(all, counts, shares, std::vector(job.size, own.size())).get();
        REQUIRE(shares == std::vector(shares.size(), own[0]));
    }
}

TEST_CASE("a bad argument is refused after many good calls") {
    const Job job;
    std::array<int, 8> memory{};
    const auto check_refused = [&](std::string_view text, auto call) {
        check_error(error_after(job, call), Errc::invalid_argument, {text});
    };
    for (const std::size_t good_offset : {0, 4}) {
        check_refused("partly overlap", [&](const ProcessSet& set, bool is_last) {
            return set.allreduce(Ints(memory).first(4), Ints(memory).subspan(is_last ? 1 : good_offset, 4));
        });
    }
    check_refused("null output", [&](const ProcessSet& set, bool is_last) {
        return set.allreduce(Ints(memory).first(4), Ints(is_last ? nullptr : &memory[4], 4));
    });
    check_refused("negative timeout", [&](const ProcessSet& set, bool is_last) {
        return set.allreduce(memory, {.timeout = std::chrono::seconds(is_last ? -1 : 60)});
    });
    Future<> listening;
    check_refused("still belongs to", [&](const ProcessSet& set, bool is_last) {
        if (is_last) listening = job.world.receive(Ints(memory).last(1), any_rank);
        return set.allreduce(memory);
    });
    CHECK(listening.cancel());
    job.world.barrier().get();  // a rank that left would end the others' receives
}

TEST_CASE("a mismatch is found after many equal calls, and cites the place of its own call") {
    const Job job;
    std::array<int, 2> data{};
    const Error of_count = error_after(job, [&](const ProcessSet& set, bool is_last) {
        return set.allreduce(Ints(data).first(is_last && job.is_last() ? 1 : 2), {}, is_last ? "late:1" : "early:1");
    });
    check_error(of_count, Errc::mismatch, {"#20", "count", "late:1"});
    CHECK(std::string_view(of_count.what()).find("early:1") == std::string_view::npos);

    const Error of_name = error_after(job, [&](const ProcessSet& set, bool is_last) {
        return set.allreduce(data, {.name = is_last && job.is_last() ? "gain" : "loss"});
    });
    check_error(of_name, Errc::mismatch, {"#20", "gain", "loss"});
}

TEST_CASE("a repeated call fails on a set that has failed") {
    const Job job;
    std::array<int, 1> data{};
    const Error error = error_after(job, [&](const ProcessSet& set, bool is_last) {
        if (is_last) set.abort("on purpose");
        return set.broadcast(data);
    });
    check_error(error, Errc::aborted, {"on purpose"});
}

TEST_CASE("a root that only sends, and a rank that only receives, keep their credit flowing") {
    const Job job;
    for (int turn = 0; turn < 2000; ++turn) {
        std::array<int, 1> data{job.rank == 0 ? turn : -1};
        job.world.broadcast(data).get();
        REQUIRE(data[0] == turn);
    }
    std::vector<int> data(4096);
    for (int turn = 0; turn < 2000 && job.rank < 2; ++turn) {
        data.back() = job.rank == 0 ? turn : -1;
        (job.rank == 0 ? job.world.send(data, 1) : job.world.receive(data, 0)).get();
        REQUIRE(data.back() == turn);
    }
}

TEST_CASE("a repeated receive takes no message of another tag or type, nor one that an older receive awaits") {
    const Job job;
    const ProcessSet set = job.world.duplicate();
    for (int turn = 0; turn < repeats; ++turn) {
        std::array<std::array<int, 1>, 4> data{};
        if (job.rank == 0) {
            job.await_cue();
            for (int index = 0; index < 4; ++index) {
                data.at(index) = {index + 1};
                set.send(data.at(index), 1, {.tag = index / 3}).get();
            }
            job.cue(1);
        } else if (job.rank == 1) {
            Future<> older = turn % 2 == 0 ? set.receive(data[0], 0) : Future<>();
            job.cue(0);
            job.await_cue();
            if (!older.valid()) set.receive(data[0], 0).get();
            set.receive(data[1], 0).get();
            set.receive(data[3], 0, {.tag = 1}).get();
            set.receive(data[2], 0).get();
            if (older.valid()) older.get();
            REQUIRE(data == std::array<std::array<int, 1>, 4>{{{1}, {2}, {3}, {4}}});
        }
    }
    job.world.barrier().get();
    if (job.rank == 0) {
        const std::array<float, 1> real{};
        set.send(real, 1).get();
        job.cue(1);
    } else if (job.rank == 1) {
        job.await_cue();
        std::array<int, 1> whole{};
        check_error(error_of(set.receive(whole, 0)), Errc::mismatch, {"float32"});
    }
    set.when_failed().get();
}

TEST_CASE("a thread that listens stays asleep while another makes calls") {
    const Job job;
    const int self = job.world.rank();
    std::chrono::nanoseconds used{};
    const auto start = std::chrono::steady_clock::now();
    std::jthread listener([&] {
        job.world.receive_value<int>(self, {.tag = 1, .timeout = forever}).get();
        timespec time{};
        ::clock_gettime(CLOCK_THREAD_CPUTIME_ID, &time);
        used = std::chrono::seconds(time.tv_sec) + std::chrono::nanoseconds(time.tv_nsec);
    });
    std::this_thread::sleep_for(std::chrono::milliseconds(30));
    for (int call = 0; call < 200; ++call) {
        job.world.send_value(call, self).get();
        CHECK(job.world.receive_value<int>(self).get() == call);
        std::this_thread::sleep_for(std::chrono::milliseconds(1));
    }
    job.world.send_value(0, self, {.tag = 1}).get();
    listener.join();
    CHECK(2 * used < std::chrono::steady_clock::now() - start);
}
