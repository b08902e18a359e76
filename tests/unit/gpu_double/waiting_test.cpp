// Calls and work that wait for something other than their own stream.
#include <doctest/doctest.h>

#include <cstdlib>
#include <thread>

#include "support/gpu_double/ranks.hpp"

namespace tutti::gpu_double {
namespace {

void stall_calls(unsigned kinds) {
    change_settings([&](Settings& settings) { settings.stalled = kinds; });
}

/// Rank 0's launch, on another thread, waits for a connection that rank 1 never makes.
void end_blocked_launch(Rank& own, const std::function<void(ncclComm_t)>& end) {
    change_settings([](Settings& settings) { settings.connects_lazily = true; });
    const auto communicator = own.join();
    if (own.rank == 1) return;
    std::thread launcher([&] { expect(launch_sum(communicator, on_device(1)) == ncclInternalError); });
    await_count(&Counters::waiting_launches);
    end(communicator);
    launcher.join();
}

}  // namespace

TEST_CASE("each kind of call can be stalled, while the others go on") {
    check_passes(1, [](Rank& own) {
        const auto communicator = own.join();
        const auto event = new_event();
        int* buffer = on_device(1);
        int* host = pinned(1);
        const std::vector<std::pair<Stall, std::function<void()>>> calls{
            {Stall::queries, [&] { ok(cudaEventQuery(event)); }},
            {Stall::copies, [&] { ok(cudaMemcpyAsync(host, buffer, 4, cudaMemcpyDefault, nullptr)); }},
            {Stall::launches, [&] { ok(launch_sum(communicator, buffer)); }},
            {Stall::setup, [] { ok(cudaSetDevice(0)); }}};
        for (const auto& stalled : calls) {
            stall_calls(stalled.first);
            expect_blocked(stalled.second, [&] {
                await_count(&Counters::stalled_calls);
                for (const auto& other : calls) {
                    if (other.first != stalled.first) other.second();
                }
                stall_calls(0);
            });
        }
    });
}

TEST_CASE("beside a frozen neighbour, an abort or a revoke ends its kernels but does not return") {
    for (const bool revokes : {false, true}) {
        check_passes(2, [&](Rank& own) {
            const auto communicator = own.join();
            if (own.rank == 1) return;
            ok(launch_sum(communicator, on_device(1)));
            stall_calls(Stall::endings);
            expect_blocked([&] { ok(revokes ? ncclCommRevoke(communicator, 0) : ncclCommAbort(communicator)); },
                           [] {
                               ok(cudaStreamSynchronize(nullptr));
                               stall_calls(0);
                           });
        });
    }
}

TEST_CASE("where NCCL orders launches itself, two threads may not launch on a device at once") {
    check_rule(1, "two threads launch on one device at once", [](Rank& own, bool wrong) {
        if (wrong) setenv("NCCL_LAUNCH_ORDER_IMPLICIT", "1", 1);
        const std::array communicators{own.join(), own.join()};
        stall_calls(Stall::launches);
        std::vector<std::jthread> threads;
        for (const auto communicator : communicators)
            threads.emplace_back([=] { ok(launch_sum(communicator, on_device(1), new_stream())); });
        while (control()->counters().stalled_calls < 2) std::this_thread::yield();
        stall_calls(0);
    });
}

TEST_CASE("the first launch of each algorithm, and with each peer, blocks until the partners have come") {
    check_passes(2, [](Rank& own) {
        change_settings([](Settings& settings) { settings.connects_lazily = true; });
        const auto communicator = own.join();
        int* buffer = on_device(2000);
        const std::vector<std::function<void()>> launches{
            [&] { ok(launch_sum(communicator, buffer)); },
            [&] { ok(ncclAllReduce(buffer, buffer, 2000, ncclInt, ncclSum, communicator, nullptr)); },
            [&] {
                ok(own.rank == 0 ? ncclSend(buffer, 1, ncclInt, 1, communicator, nullptr)
                                 : ncclRecv(buffer, 1, ncclInt, 0, communicator, nullptr));
            }};
        for (const auto& launch : launches) {
            if (own.rank == 0) {
                expect_blocked(launch, [&] { own.await_others(); });
                launch();
                own.await_others();
                continue;
            }
            for (int turn = 0; turn < 2; ++turn) {
                own.await_others();
                launch();
            }
        }
        ok(cudaDeviceSynchronize());
    });
}

TEST_CASE("a revoke ends a blocked launch, and refuses later ones") {
    check_passes(2, [](Rank& own) {
        ncclComm_t revoked = nullptr;
        end_blocked_launch(own, [&](ncclComm_t communicator) { ok(ncclCommRevoke(revoked = communicator, 0)); });
        if (own.rank == 1) return;
        expect(launch_sum(revoked, on_device(1)) == ncclInvalidUsage);
        ok(ncclCommAbort(revoked));
    });
}

TEST_CASE("only an NCCL without revoke lets an abort end another thread's launch") {
    const auto as_version = [](int version, const std::function<void(ncclComm_t)>& end) {
        return [=](Rank& own) {
            change_settings([&](Settings& settings) { settings.nccl_version = version; });
            end_blocked_launch(own, end);
        };
    };
    const auto abort = [](ncclComm_t communicator) { ok(ncclCommAbort(communicator)); };
    check_passes(2, as_version(22'806, abort));
    check_faults(2, "another thread is inside a call", as_version(22'807, abort));
    check_faults(2, "two threads use one communicator", as_version(22'806, ncclCommDestroy));
    check_faults(2, "has no ncclCommRevoke", as_version(22'806, [](auto on) { ncclCommRevoke(on, 0); }));
}

TEST_CASE("in shared queues, work waits behind an NCCL kernel of its own priority only") {
    check_passes(2, [](Rank& own) {
        change_settings([](Settings& settings) { settings.shares_queues = true; });
        const auto communicator = own.join();
        if (own.rank == 1) return;
        ok(launch_sum(communicator, on_device(1), new_stream()));
        const std::array streams{new_stream(), new_urgent_stream()};
        for (const auto stream : streams) ok(cudaMemsetAsync(on_device(1), 0, 4, stream));
        ok(cudaStreamSynchronize(streams[1]));
        expect(hangs(streams[0]));
        ok(ncclCommRevoke(communicator, 0));
        ok(cudaStreamSynchronize(streams[0]));
    });
}

}  // namespace tutti::gpu_double
