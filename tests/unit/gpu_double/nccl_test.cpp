#include <doctest/doctest.h>
#include <unistd.h>

#include <cstdlib>
#include <thread>

#include "support/gpu_double/ranks.hpp"

namespace tutti::gpu_double {
namespace {

/// Launches until a launch is in progress.
void leave_in_progress(ncclComm_t communicator, cudaStream_t stream) {
    while (launch_sum(communicator, on_device(1), stream) != ncclInProgress) continue;
}

}  // namespace

TEST_CASE("nothing may follow a launch that is in progress") {
    const auto check_waits = [](const char* rule, const std::function<void(ncclComm_t, cudaStream_t)>& next) {
        check_rule(1, rule, [&](Rank& own, bool wrong) {
            const auto communicator = own.join(false);
            const auto stream = new_stream();
            leave_in_progress(communicator, stream);
            usleep(5'000);
            if (!wrong) ok(settle(communicator));
            next(communicator, stream);
        });
    };
    check_waits("a launch on it is in progress", [](auto, auto stream) { cudaEventRecord(new_event(), stream); });
    check_waits("a launch on it is in progress",
                [](auto, auto stream) { cudaMemsetAsync(on_device(1), 0, 4, stream); });
    check_waits("a call on it is in progress", [](auto communicator, auto) { launch_sum(communicator, on_device(1)); });
    check_waits("a call on it is in progress", [](auto communicator, auto) { ncclCommDestroy(communicator); });
}

TEST_CASE("a communicator may be used only between the end of its init and its own") {
    check_rule(1, "a call on it is in progress",
               [](Rank& own, bool wrong) { launch_sum(wrong ? own.begin_joining() : own.join(false), on_device(1)); });
    for (const auto end : {ncclCommAbort, ncclCommDestroy}) {
        check_rule(1, "destroyed or aborted", [&](Rank& own, bool wrong) {
            const auto communicator = own.join();
            ok(end(wrong ? communicator : own.join()));
            settle(communicator);
        });
    }
    check_rule(2, "finalized", [](Rank& own, bool wrong) {
        const auto communicator = own.join(false);
        expect(ncclCommFinalize(communicator) == ncclInProgress);
        ok(settle(communicator));
        if (wrong) launch_sum(communicator, on_device(1));
        ok(ncclCommDestroy(communicator));
    });
}

TEST_CASE("ranks must agree on an operation's arguments") {
    using Launch = std::function<ncclResult_t(ncclComm_t, int* buffer, bool odd)>;
    const std::vector<Launch> launches{
        [](auto on, int* data, bool odd) {
            return ncclAllReduce(data, data, odd ? 2 : 1, ncclInt, ncclSum, on, nullptr);
        },
        [](auto on, int* data, bool odd) {
            return ncclAllReduce(data, data, 1, odd ? ncclFloat : ncclInt, ncclSum, on, nullptr);
        },
        [](auto on, int* data, bool odd) {
            return ncclAllReduce(data, data, 1, ncclInt, odd ? ncclMax : ncclSum, on, nullptr);
        },
        [](auto on, int* data, bool odd) { return ncclBroadcast(data, data, 1, ncclInt, odd ? 1 : 0, on, nullptr); },
        [](auto on, int* data, bool odd) {
            return odd ? ncclBroadcast(data, data, 1, ncclInt, 0, on, nullptr) : launch_sum(on, data);
        },
    };
    for (const Launch& launch : launches) {
        check_rule(3, "ranks disagree on an operation", [&](Rank& own, bool wrong) {
            const auto communicator = own.join();
            ok(launch(communicator, on_device(2), wrong && own.rank == 2));
            ok(cudaDeviceSynchronize());
        });
    }
    check_rule(2, "ranks disagree on an operation", [](Rank& own, bool wrong) {
        const auto communicator = own.join();
        ok(own.rank == 0 ? ncclSend(on_device(1), 1, ncclInt, 1, communicator, nullptr)
                         : ncclRecv(on_device(2), wrong ? 2 : 1, ncclInt, 0, communicator, nullptr));
        ok(cudaDeviceSynchronize());
    });
}

TEST_CASE("ranks must launch in one order, whatever the streams") {
    check_rule(2, "different orders", [](Rank& own, bool wrong) {
        std::array communicators{own.join(), own.join()};
        if (wrong && own.rank == 1) std::swap(communicators[0], communicators[1]);
        for (const auto communicator : communicators) ok(launch_sum(communicator, on_device(1), new_stream()));
        ok(cudaDeviceSynchronize());
    });
    check_rule(2, "different orders", [](Rank& own, bool wrong) {
        const auto communicator = own.join();
        if (!wrong) ok(ncclGroupStart());
        ok(ncclSend(on_device(1), 1, ncclInt, 1 - own.rank, communicator, nullptr));
        ok(ncclRecv(on_device(1), 1, ncclInt, 1 - own.rank, communicator, nullptr));
        if (!wrong) ok(ncclGroupEnd());
        ok(cudaDeviceSynchronize());
    });
    check_rule(2, "on another communicator is still in progress", [](Rank& own, bool wrong) {
        const std::array communicators{own.join(false), own.join(false)};
        if (own.rank == 1) return;
        leave_in_progress(communicators[0], new_stream());
        if (!wrong) ok(settle(communicators[0]));
        launch_sum(communicators[1], on_device(1));
    });
}

TEST_CASE("launches of different priorities need no common order") {
    check_rule(2, "different orders", [](Rank& own, bool wrong) {
        const std::array communicators{own.join(), own.join()};
        const std::array streams{wrong ? new_urgent_stream() : new_stream(), new_urgent_stream()};
        for (const int index : {own.rank, 1 - own.rank})
            ok(launch_sum(communicators[index], on_device(1), streams[index]));
        ok(cudaDeviceSynchronize());
    });
}

TEST_CASE("a registration belongs to one communicator, and ends with it at the latest") {
    check_rule(1, "belongs to another communicator", [](Rank& own, bool wrong) {
        const std::array communicators{own.join(), own.join()};
        std::array<void*, 2> registrations{};
        for (const int index : {0, 1})
            ok(ncclCommRegister(communicators[index], on_device(1), 4, &registrations[index]));
        ok(ncclCommDeregister(communicators[0], registrations[wrong ? 1 : 0]));
        expect(control()->counters().registrations == 2 && control()->counters().live_registrations == 1);
        ok(ncclCommAbort(communicators[1]));
        expect(control()->counters().live_registrations == 0);
    });
}

TEST_CASE("kernels of different communicators are not ordered for the memory they share") {
    check_rule(1, "a stream wait is missing", [](Rank& own, bool wrong) {
        const auto first = own.join();
        int* buffer = on_device(1);
        ok(launch_sum(first, buffer, new_stream()));
        ok(launch_sum(wrong ? own.join() : first, buffer, new_stream()));
    });
}

TEST_CASE("groups must be closed, and of one sort") {
    check_rule(1, "ncclGroupEnd is missing", [](Rank&, bool wrong) {
        std::thread([&] {
            ok(ncclGroupStart());
            if (!wrong) ok(ncclGroupEnd());
        }).join();
    });
    check_faults(1, "no open group", [](Rank&) { ncclGroupEnd(); });
    const auto check_pair = [](const char* rule, const std::function<void(Rank&, ncclComm_t, int*, bool)>& second) {
        check_rule(1, rule, [&](Rank& own, bool wrong) {
            const auto communicator = own.join();
            int* buffer = on_device(2);
            ok(ncclGroupStart());
            ok(launch_sum(communicator, buffer));
            second(own, communicator, buffer, wrong);
            ok(ncclGroupEnd());
        });
    };
    check_pair("mixes communication with starting", [](Rank& own, auto, auto, bool wrong) {
        if (wrong) own.join();
    });
    check_pair("mixes blocking and non-blocking", [](Rank& own, auto other, auto, bool wrong) {
        std::thread([&] { other = own.join(!wrong); }).join();
        ok(launch_sum(other, on_device(1)));
    });
    check_pair("operations of one group overlap", [](Rank&, auto communicator, int* buffer, bool wrong) {
        ok(launch_sum(communicator, wrong ? buffer : buffer + 1));
    });
    check_pair("sends to itself", [](Rank&, auto communicator, int* buffer, bool wrong) {
        ok(ncclSend(buffer + 1, 1, ncclInt, 0, communicator, nullptr));
        if (!wrong) ok(ncclRecv(on_device(1), 1, ncclInt, 0, communicator, nullptr));
    });
}

TEST_CASE("buffers must be on the communicator's device, and apart or exactly in place") {
    check_rule(1, "host memory",
               [](Rank& own, bool wrong) { ok(launch_sum(own.join(), wrong ? pinned(1) : on_device(1))); });
    check_rule(1, "memory of another device", [](Rank& own, bool wrong) {
        ok(cudaSetDevice(wrong ? 1 : 0));
        int* buffer = on_device(1);
        ok(launch_sum(own.join(), buffer));
    });
    check_rule(1, "the current device is 1", [](Rank& own, bool wrong) {
        const auto communicator = own.join();
        int* buffer = on_device(1);
        ok(cudaSetDevice(wrong ? 1 : 0));
        ok(launch_sum(communicator, buffer));
    });
    check_rule(2, "past the end", [](Rank& own, bool wrong) {
        const auto communicator = own.join();
        ok(ncclAllGather(on_device(1), on_device(wrong ? 1 : 2), 1, ncclInt, communicator, nullptr));
    });
    check_rule(2, "not exactly in place", [](Rank& own, bool wrong) {
        const auto communicator = own.join();
        int* whole = on_device(2);
        ok(ncclAllGather(wrong ? whole : whole + own.rank, whole, 1, ncclInt, communicator, nullptr));
    });
}

TEST_CASE("an operator serves one communicator and one type, until it is destroyed") {
    const auto check_use = [](const char* rule,
                              const std::function<void(Rank&, ncclComm_t&, ncclDataType_t&, ncclRedOp_t)>& spoil) {
        check_rule(1, rule, [&](Rank& own, bool wrong) {
            auto communicator = own.join();
            auto type = ncclInt;
            ncclRedOp_t op{};
            ok(ncclRedOpCreatePreMulSum(&op, &own.size, type, ncclScalarHostImmediate, communicator));
            if (wrong) spoil(own, communicator, type, op);
            ok(ncclAllReduce(on_device(1), on_device(1), 1, type, op, communicator, nullptr));
            ok(ncclRedOpDestroy(op, communicator));
        });
    };
    check_use("another communicator", [](Rank& own, auto& communicator, auto&, auto) { communicator = own.join(); });
    check_use("another type", [](Rank&, auto&, auto& type, auto) { type = ncclFloat; });
    check_use("destroyed", [](Rank&, auto& communicator, auto&, auto op) { ok(ncclRedOpDestroy(op, communicator)); });
}

TEST_CASE("init checks its config, its id, and its ranks") {
    const auto check_init = [](const char* rule, const std::function<void(Rank&, ncclConfig_t&)>& spoil) {
        check_rule(2, rule, [&](Rank& own, bool wrong) {
            ok(cudaSetDevice(own.rank));
            ncclConfig_t config = NCCL_CONFIG_INITIALIZER;
            if (wrong) spoil(own, config);
            ncclComm_t communicator = nullptr;
            ok(ncclCommInitRankConfig(&communicator, own.size, own.ids[0], own.rank, &config));
        });
    };
    check_init("NCCL_CONFIG_INITIALIZER", [](Rank&, auto& config) { config = {}; });
    check_init("unique id", [](Rank& own, auto&) { ++own.ids[0].internal[100]; });
    check_init("the same rank", [](Rank& own, auto&) { own.rank = 0; });
    check_init("the size", [](Rank& own, auto&) { own.size += own.rank; });
}

TEST_CASE("two ranks share a device only if their host ids differ") {
    for (const bool differ : {false, true}) {
        check_passes(2, [&](Rank& own) {
            setenv("NCCL_HOSTID", differ && own.rank == 1 ? "other" : "one", 1);
            expect(settle(own.begin_joining()) == (differ ? ncclSuccess : ncclInvalidUsage));
        });
    }
}

TEST_CASE("NCCL_COMM_BLOCKING overrides the config") {
    check_passes(1, [](Rank& own) {
        setenv("NCCL_COMM_BLOCKING", "1", 1);
        ncclConfig_t config = NCCL_CONFIG_INITIALIZER;
        config.blocking = 0;
        ncclComm_t communicator = nullptr;
        ok(ncclCommInitRankConfig(&communicator, 1, own.ids[0], 0, &config));
    });
}

}  // namespace tutti::gpu_double
