#include <doctest/doctest.h>
#include <unistd.h>

#include <cstdlib>
#include <thread>

#include "support/gpu_double/ranks.hpp"

namespace tutti::gpu_double {
namespace {

void tolerate(Breakdown breakdown) {
    change_settings([&](Settings& settings) {
        settings.tolerate_disagreement = true;
        settings.breakdown = breakdown;
    });
}

}  // namespace

TEST_CASE("a kernel whose peer has gone waits until it is aborted, and then looks complete over junk") {
    check_passes(2, [](Rank& own) {
        const auto communicator = own.join();
        if (own.rank == 1) return;
        int* buffer = upload({1});
        ok(launch_sum(communicator, buffer));
        expect(hangs(nullptr));
        ok(settle(communicator));
        ok(ncclCommAbort(communicator));
        ok(cudaStreamQuery(nullptr));
        expect(download(buffer, 1)[0] == junk_int);
    });
}

TEST_CASE("the peers of an aborted kernel hang, or complete over junk with no error") {
    for (const Breakdown breakdown : {Breakdown::hang, Breakdown::junk}) {
        check_passes(3, [&](Rank& own) {
            change_settings([&](Settings& settings) { settings.breakdown = breakdown; });
            const auto communicator = own.join();
            int* buffer = upload({1});
            if (own.rank < 2) ok(launch_sum(communicator, buffer));
            if (own.rank == 0) ok(ncclCommAbort(communicator));
            if (own.rank == 1) {
                expect(breakdown == Breakdown::hang ? hangs(nullptr) : download(buffer, 1)[0] == junk_int);
                ok(settle(communicator));
            }
            own.await_others();
        });
    }
}

TEST_CASE("aborting a healthy communicator does not disturb slower peers") {
    check_passes(4, [](Rank& own) {
        change_settings([&](Settings& settings) { settings.kernel_bandwidth = own.rank == 0 ? 0 : 200; });
        const auto communicator = own.join();
        int* buffer = upload({1});
        ok(launch_sum(communicator, buffer));
        expect(download(buffer, 1)[0] == 4);
        ok(ncclCommAbort(communicator));
    });
}

TEST_CASE("freeing and aborting wait for another communicator's stuck kernel") {
    const std::vector<std::function<void(ncclComm_t)>> calls{[](auto) { ok(cudaFree(on_device(1))); },
                                                             [](auto) { ok(cudaFreeHost(pinned(1))); },
                                                             [](auto idle) { ok(ncclCommAbort(idle)); }};
    for (const auto& call : calls) {
        check_passes(2, [&](Rank& own) {
            const auto idle = own.join();
            const auto stuck = own.join();
            if (own.rank == 1) return;
            ok(launch_sum(stuck, on_device(1), new_stream()));
            expect_blocked([&] { call(idle); }, [&] { ok(ncclCommAbort(stuck)); });
        });
    }
}

TEST_CASE("tolerated differing orders deadlock if the kernels share a queue, or NCCL orders them") {
    for (const std::string_view cause : {"none", "queue", "implicit"}) {
        check_passes(2, [&](Rank& own) {
            if (cause == "implicit") setenv("NCCL_LAUNCH_ORDER_IMPLICIT", "1", 1);
            change_settings([&](Settings& settings) { settings.shares_queues = cause == "queue"; });
            tolerate(Breakdown::junk);
            const std::array communicators{own.join(), own.join()};
            const std::array streams{new_stream(), new_stream()};
            ok(launch_sum(communicators[own.rank], on_device(1), streams[0]));
            ok(launch_sum(communicators[1 - own.rank], on_device(1), streams[1]));
            if (cause == "none") return ok(cudaDeviceSynchronize());
            expect(hangs(streams[0]) && hangs(streams[1]));
            own.await_others();
        });
    }
}

TEST_CASE("a grouped abort handles one communicator at a time") {
    check_passes(2, [](Rank& own) {
        const std::array communicators{own.join(), own.join()};
        if (own.rank == 1) return;
        const std::array streams{new_stream(), new_stream()};
        for (const int index : {0, 1}) ok(launch_sum(communicators[index], on_device(1), streams[index]));
        std::thread([&] {
            ok(ncclGroupStart());
            for (const auto communicator : communicators) ok(ncclCommAbort(communicator));
            ok(ncclGroupEnd());
        }).detach();
        ok(cudaStreamSynchronize(streams[0]));
        expect(hangs(streams[1]));
    });
}

TEST_CASE("a kernel whose data is lost ends well, its peer's never does, and the error comes later") {
    check_passes(2, [](Rank& own) {
        const auto communicator = own.join();
        int* buffer = upload({1});
        if (own.rank == 0) control()->lose_kernel(1);
        ok(ncclBroadcast(buffer, buffer, 1, ncclInt, 0, communicator, nullptr));
        if (own.rank == 0) ok(cudaStreamSynchronize(nullptr));
        ok(settle(communicator));
        control()->report_losses(ncclRemoteError);
        expect(settle(communicator) == (own.rank == 0 ? ncclRemoteError : ncclSuccess));
        expect(own.rank == 0 || hangs(nullptr));
        own.await_others();
    });
}

TEST_CASE("tolerated differing arguments hang or give junk") {
    for (const Breakdown breakdown : {Breakdown::hang, Breakdown::junk}) {
        check_passes(3, [&](Rank& own) {
            tolerate(breakdown);
            const auto communicator = own.join();
            int* buffer = upload({1, 1});
            ok(ncclAllReduce(buffer, buffer, own.rank == 0 ? 2 : 1, ncclInt, ncclSum, communicator, nullptr));
            expect(breakdown == Breakdown::hang ? hangs(nullptr) : download(buffer, 1)[0] == junk_int);
            ok(settle(communicator));
            ok(ncclCommAbort(communicator));
        });
    }
}

TEST_CASE("an injected error strikes the chosen kernel, which never completes") {
    check_passes(2, [](Rank& own) {
        change_settings([](Settings& settings) { settings.breakdown = Breakdown::hang; });
        const auto communicator = own.join();
        int* buffer = upload({1});
        if (own.rank == 0) control()->fail_kernel(2, ncclRemoteError);
        ok(launch_sum(communicator, buffer));
        expect(download(buffer, 1)[0] == 2);
        ok(launch_sum(communicator, buffer));
        while (own.rank == 0 && settle(communicator) != ncclRemoteError) usleep(100);
        expect(hangs(nullptr));
        if (own.rank == 0) expect(launch_sum(communicator, buffer) == ncclRemoteError);
        ok(ncclCommAbort(communicator));
    });
}

TEST_CASE("the peers of a failed init stay in progress until they abort") {
    check_passes(3, [](Rank& own) {
        ok(cudaSetDevice(own.rank));
        if (own.rank == 1) control()->fail_init(1, ncclSystemError);
        const auto communicator = own.begin_joining();
        if (own.rank == 1) expect(settle(communicator) == ncclSystemError);
        for (int poll = 0; own.rank != 1 && poll < 20; ++poll) {
            usleep(1000);
            ncclResult_t result = ncclSuccess;
            ok(ncclCommGetAsyncError(communicator, &result));
            expect(result == ncclInProgress);
        }
        ok(ncclCommAbort(communicator));
        own.join();
    });
}

TEST_CASE("a sticky error ends waits, drops host functions, and leaves abort working") {
    check_passes(2, [](Rank& own) {
        const auto communicator = own.join();
        if (own.rank == 1) return;
        int* buffer = on_device(1);
        ok(launch_sum(communicator, buffer));
        ok(cudaLaunchHostFunc(nullptr, [](void*) { expect(false); }, nullptr));
        expect_blocked([] { expect(cudaDeviceSynchronize() == cudaErrorIllegalAddress); },
                       [] { control()->fail_cuda(cudaErrorIllegalAddress); });
        expect(cudaStreamQuery(nullptr) == cudaErrorIllegalAddress && cudaGetLastError() == cudaErrorIllegalAddress);
        expect(cudaGetLastError() == cudaErrorIllegalAddress);
        expect(launch_sum(communicator, buffer) == ncclUnhandledCudaError);
        ok(ncclCommAbort(communicator));
    });
}

TEST_CASE("a gate holds its stream, and so an asynchronous copy with pageable memory, which is counted") {
    check_passes(1, [](Rank&) {
        const auto stream = new_stream();
        int* buffer = upload({7});
        const int gate = control()->hold(stream);
        ok(cudaMemcpyAsync(pinned(1), buffer, 4, cudaMemcpyDeviceToHost, stream));
        int value = 0;
        expect_blocked([&] { ok(cudaMemcpyAsync(&value, buffer, 4, cudaMemcpyDeviceToHost, stream)); },
                       [&] { control()->open(gate); });
        expect(value == 7 && control()->counters().pageable_async_copies == 1);
    });
}

}  // namespace tutti::gpu_double
