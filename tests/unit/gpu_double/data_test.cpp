#include <doctest/doctest.h>

#include <cmath>
#include <limits>
#include <thread>

#include "support/gpu_double/ranks.hpp"

namespace tutti::gpu_double {
namespace {

using Numbers = std::vector<int>;

Numbers counting(std::size_t count, int first, int step = 1) {
    Numbers numbers(count);
    for (std::size_t index = 0; index < count; ++index) numbers[index] = first + step * static_cast<int>(index);
    return numbers;
}

void on_one_to_four(const Scenario& scenario) {
    for (int size = 1; size <= 4; ++size) check_passes(size, scenario);
}

template <class Element>
Element reduced(ncclComm_t communicator, Element own, ncclDataType_t type, ncclRedOp_t op) {
    auto* buffer = upload<Element>({own});
    ok(ncclAllReduce(buffer, buffer, 1, type, op, communicator, nullptr));
    return download(buffer, 1)[0];
}

template <class Element>
void expect_plain_arithmetic(ncclComm_t communicator, int rank, ncclDataType_t type) {
    const auto result = [&](ncclRedOp_t op) {
        return static_cast<float>(reduced(communicator, static_cast<Element>(rank == 0 ? 2.0F : 6.0F), type, op));
    };
    expect(result(ncclSum) == 8 && result(ncclProd) == 12 && result(ncclAvg) == 4);
    expect(result(ncclMin) == 2 && result(ncclMax) == 6);
}

}  // namespace

TEST_CASE("allreduce sums, in place or not, at awkward and large counts") {
    on_one_to_four([](Rank& own) {
        const auto communicator = own.join();
        for (const std::size_t count : {1, 3, 1001, 1'500'000}) {
            int* input = upload(counting(count, own.rank));
            int* output = on_device(count);
            ok(ncclAllReduce(input, output, count, ncclInt32, ncclSum, communicator, nullptr));
            ok(ncclAllReduce(input, input, count, ncclInt32, ncclSum, communicator, nullptr));
            const Numbers sums = counting(count, own.size * (own.size - 1) / 2, own.size);
            expect(download(output, count) == sums && download(input, count) == sums);
        }
        ok(ncclCommFinalize(communicator));
        ok(ncclCommDestroy(communicator));
    });
}

TEST_CASE("reduce and broadcast need the other buffer only at the root") {
    on_one_to_four([](Rank& own) {
        const auto communicator = own.join();
        for (int root = 0; root < own.size; ++root) {
            int* at_root = root == own.rank ? on_device(5) : nullptr;
            int* everywhere = upload(counting(5, 1));
            ok(ncclReduce(everywhere, at_root, 5, ncclInt32, ncclSum, root, communicator, nullptr));
            ok(ncclBroadcast(at_root, everywhere, 5, ncclInt32, root, communicator, nullptr));
            expect(download(everywhere, 5) == counting(5, own.size, own.size));
        }
    });
}

TEST_CASE("reduce-scatter and allgather work in place") {
    on_one_to_four([](Rank& own) {
        const auto communicator = own.join();
        const std::size_t total = 7 * own.size;
        int* whole = upload(counting(total, 0));
        int* part = whole + 7 * own.rank;
        ok(ncclReduceScatter(whole, part, 7, ncclInt32, ncclSum, communicator, nullptr));
        expect(download(part, 7) == counting(7, 7 * own.rank * own.size, own.size));
        ok(ncclAllGather(part, whole, 7, ncclInt32, communicator, nullptr));
        expect(download(whole, total) == counting(total, 0, own.size));
    });
}

TEST_CASE("a group of sends and receives reaches every rank, the sender too") {
    on_one_to_four([](Rank& own) {
        const auto communicator = own.join(false);
        const auto stream = new_stream();
        constexpr int count = 600'000;
        int* input = upload(counting(count, own.rank * count));
        int* output = on_device(count * own.size);
        ok(ncclGroupStart());
        for (int peer = 0; peer < own.size; ++peer) {
            ok(ncclRecv(output + peer * count, count, ncclInt32, peer, communicator, stream));
            ok(ncclSend(input, count, ncclInt32, peer, communicator, stream));
        }
        ncclGroupEnd();
        ok(settle(communicator));
        expect(download(output, count * own.size) == counting(count * own.size, 0));
    });
}

TEST_CASE("a communicator made on one thread serves several streams in launch order, and is aborted on another") {
    on_one_to_four([](Rank& own) {
        ncclComm_t communicator = nullptr;
        std::thread([&] { communicator = own.join(false); }).join();
        ok(cudaSetDevice(own.rank));
        const std::array streams{new_stream(), new_stream(), new_stream()};
        auto* value = upload<unsigned>({1});
        unsigned expected = 1;
        int in_progress = 0;
        for (int round = 0; round < 200; ++round, expected *= own.size) {
            const auto result = ncclAllReduce(value, value, 1, ncclUint32, ncclSum, communicator, streams[round % 3]);
            in_progress += result == ncclInProgress ? 1 : 0;
            ok(settle(communicator));
        }
        expect(download(value, 1)[0] == expected && in_progress > 100 && in_progress < 200);
        std::thread([&] { ok(ncclCommAbort(communicator)); }).join();
    });
}

TEST_CASE("every type has every operator") {
    check_passes(2, [](Rank& own) {
        const auto communicator = own.join();
        expect_plain_arithmetic<std::int8_t>(communicator, own.rank, ncclInt8);
        expect_plain_arithmetic<std::uint8_t>(communicator, own.rank, ncclUint8);
        expect_plain_arithmetic<std::int32_t>(communicator, own.rank, ncclInt32);
        expect_plain_arithmetic<std::uint32_t>(communicator, own.rank, ncclUint32);
        expect_plain_arithmetic<std::int64_t>(communicator, own.rank, ncclInt64);
        expect_plain_arithmetic<std::uint64_t>(communicator, own.rank, ncclUint64);
        expect_plain_arithmetic<__half>(communicator, own.rank, ncclFloat16);
        expect_plain_arithmetic<__nv_bfloat16>(communicator, own.rank, ncclBfloat16);
        expect_plain_arithmetic<float>(communicator, own.rank, ncclFloat32);
        expect_plain_arithmetic<double>(communicator, own.rank, ncclFloat64);
    });
}

TEST_CASE("the arithmetic has NCCL's quirks") {
    check_passes(3, [](Rank& own) {
        const auto communicator = own.join();
        // An integer average wraps, then divides toward zero.
        expect(reduced<std::uint8_t>(communicator, 200, ncclUint8, ncclAvg) == 600 % 256 / 3);
        expect(reduced(communicator, own.rank == 0 ? -5 : 0, ncclInt32, ncclAvg) == -1);
        // A floating average multiplies first, by a rounded third.
        expect(std::isfinite(static_cast<float>(reduced(communicator, __half(60000.0F), ncclFloat16, ncclAvg))));
        expect(reduced(communicator, own.rank == 0 ? 5.0F : 0.0F, ncclFloat32, ncclAvg) == 5 * (1.0F / 3));

        const float number = own.rank == 1 ? std::numeric_limits<float>::quiet_NaN() : static_cast<float>(own.rank);
        expect(reduced(communicator, number, ncclFloat32, ncclMin) == 0);
        expect(reduced(communicator, number, ncclFloat32, ncclMax) == 2);

        // 2048 + 1 rounds back to 2048, so only the chunk that adds the ones first keeps them.
        auto* halves = upload(std::vector(3, __half(own.rank == 0 ? 2048.0F : 1.0F)));
        ok(ncclAllReduce(halves, halves, 3, ncclFloat16, ncclSum, communicator, nullptr));
        const auto sums = download(halves, 3);
        expect(std::vector<float>(sums.begin(), sums.end()) == std::vector<float>{2050, 2048, 2048});
    });
}

TEST_CASE("each rank's scalar is read at creation from the host, and while running from the device") {
    on_one_to_four([](Rank& own) {
        const auto communicator = own.join();
        int scalar = own.rank + 1;
        ncclRedOp_t op{};
        ok(ncclRedOpCreatePreMulSum(&op, &scalar, ncclInt32, ncclScalarHostImmediate, communicator));
        scalar = 0;
        expect(reduced(communicator, 2, ncclInt32, op) == own.size * (own.size + 1));

        int* late = on_device(1);
        ok(ncclRedOpCreatePreMulSum(&op, late, ncclInt32, ncclScalarDevice, communicator));
        ok(cudaMemset(late, 0xff, sizeof(int)));
        expect(reduced(communicator, 2, ncclInt32, op) == -2 * own.size);
    });
}

}  // namespace tutti::gpu_double
