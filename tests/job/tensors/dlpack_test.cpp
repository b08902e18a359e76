#include <tutti/dlpack.hpp>
#include <tutti/train/named.hpp>

#include <array>

#include "support/job.hpp"

#ifndef DLPACK_MAJOR_VERSION  // a header from before 1.0 lacks these
#define DLPACK_FLAG_BITMASK_READ_ONLY 1UL
#define DLPACK_FLAG_BITMASK_IS_COPIED 2UL

struct DLManagedTensorVersioned {
    struct {
        std::uint32_t major;
        std::uint32_t minor;
    } version;
    void* manager_ctx;
    void (*deleter)(DLManagedTensorVersioned* self);
    std::uint64_t flags;
    DLTensor dl_tensor;
};
#endif

using namespace tutti;
using namespace tutti::test;

namespace {

/// Two rows of three floats, after one that `byte_offset` skips.
struct Matrix {
    explicit Matrix(float value) { values.fill(value); }
    Matrix(const Matrix&) = delete;

    DLManagedTensorVersioned managed(std::uint64_t flags) const { return {{1, 7}, nullptr, nullptr, flags, tensor}; }

    std::array<float, 7> values{};
    std::array<std::int64_t, 2> shape{2, 3};
    std::array<std::int64_t, 2> strides{3, 1};
    DLTensor tensor{values.data(), {kDLCPU, 0}, 2, {kDLFloat, 32, 1}, shape.data(), strides.data(), sizeof(float)};
};

}  // namespace

TEST_CASE_FIXTURE(Job, "a DLTensor is reduced from its offset on, with or without strides") {
    Matrix matrix(static_cast<float>(rank + 1));
    if (rank == 0) matrix.tensor.strides = nullptr;
    world.allreduce(matrix.tensor).get();
    CHECK(matrix.values[0] == static_cast<float>(rank + 1));
    CHECK(std::ranges::count(matrix.values, 3.0F) == 6);
}

TEST_CASE_FIXTURE(Job, "a DLTensor has rows, and meets other buffers") {
    const Matrix matrix(static_cast<float>(rank + 1));
    std::vector<float> row(3);
    world.reduce_scatter(matrix.tensor, row).get();
    CHECK(row == std::vector<float>(3, 3));
    CHECK(world.allgather_ragged(matrix.tensor).get().counts == std::vector<std::size_t>{2, 2});
}

TEST_CASE("a DLTensor's type, place and shape are those of its buffer") {
    Matrix matrix(0);
    const auto type_for = [&](int code, int bits) {
        matrix.tensor.dtype = {static_cast<std::uint8_t>(code), static_cast<std::uint8_t>(bits), 1};
        return Buffer(matrix.tensor).type();
    };
    CHECK(type_for(kDLInt, 8) == ElementType::int8);
    CHECK(type_for(kDLUInt, 16) == ElementType::uint16);
    CHECK(type_for(kDLInt, 32) == ElementType::int32);
    CHECK(type_for(kDLUInt, 64) == ElementType::uint64);
    CHECK(type_for(6, 8) == ElementType::boolean);
    CHECK(type_for(kDLFloat, 16) == ElementType::float16);
    CHECK(type_for(kDLBfloat, 16) == ElementType::bfloat16);
    CHECK(type_for(kDLFloat, 64) == ElementType::float64);
    CHECK(type_for(10, 8) == ElementType::float8_e4m3fn);
    CHECK(type_for(12, 8) == ElementType::float8_e5m2);
    CHECK(type_for(kDLComplex, 64) == ElementType::complex64);
    CHECK(type_for(kDLComplex, 128) == ElementType::complex128);

    CHECK(!Buffer(matrix.tensor).on_device());
    matrix.tensor.device.device_type = kDLCUDA;
    CHECK(Buffer(matrix.tensor).on_device());
    auto* const stream = reinterpret_cast<CUstream_st*>(&matrix);
    const Buffer streamed = cuda::on_stream(matrix.tensor, stream);
    CHECK(detail::view_of(streamed).stream == stream);

    matrix.tensor.ndim = 0;
    CHECK(Buffer(matrix.tensor).count() == 1);
    std::vector<std::int64_t> ten(10, 2);
    const Buffer folded = DLTensor{nullptr, {kDLCPU, 0}, 10, {kDLInt, 8, 1}, ten.data(), nullptr, 0};
    CHECK(folded.count() == 1024);
    CHECK(folded.shape().extents().back() == 8);
}

TEST_CASE_FIXTURE(Job, "a DLTensor that is no buffer fails the operation on all, with the reason") {
    const auto refused = [&](std::string_view reason, auto spoil) {
        Matrix matrix(1);
        if (rank == 1) spoil(matrix);
        check_error(error_of(world.duplicate().allreduce(matrix.tensor)), Errc::invalid_argument, {"rank 1", reason});
    };
    refused("is not contiguous", [](Matrix& matrix) { matrix.strides = {1, 2}; });
    refused("neither on the host nor", [](Matrix& matrix) { matrix.tensor.device.device_type = kDLROCM; });
    refused("element type", [](Matrix& matrix) { matrix.tensor.dtype.lanes = 4; });
    refused("element type", [](Matrix& matrix) { matrix.tensor.dtype = {kDLInt, 4, 1}; });
    refused("negative extent", [](Matrix& matrix) { matrix.shape[0] = -2; });
    refused("has no shape", [](Matrix& matrix) { matrix.tensor.shape = nullptr; });
}

TEST_CASE_FIXTURE(Job, "a versioned tensor without flags is written, and one of another major version is refused") {
    Matrix matrix(1);
    DLManagedTensorVersioned managed = matrix.managed(0);
    world.allreduce(managed).get();
    world.allreduce(cuda::on_stream(managed, nullptr)).get();
    CHECK(matrix.values[1] == 4);
    managed.version.major = 2;
    check_error(error_of(world.allgather_ragged(managed)), Errc::invalid_argument, {"major version"});
}

TEST_CASE_FIXTURE(Job, "a read-only tensor is an input of any call") {
    const Matrix matrix(static_cast<float>(rank + 1));
    const DLManagedTensorVersioned managed = matrix.managed(DLPACK_FLAG_BITMASK_READ_ONLY);
    std::vector<float> out(6);
    const auto check = [&](Future<> operation, float expected) {
        operation.get();
        CHECK(out == std::vector<float>(6, expected));
        std::ranges::fill(out, 0);
    };
    check(world.allreduce(managed, out), 3);
    check(world.allreduce(shaped(managed, 3, 2), out), 3);
    check(world.allreduce(cuda::on_stream(managed, nullptr), out), 3);
    check(world.allreduce(ConstBuffer(managed), out), 3);
    check(world.allreduce_grouped(group(managed), group(out)), 3);
    const train::NamedCollectives named(world);
    check(named.allreduce("sum", managed, out), 3);

    // Neither call writes on rank 1.
    if (rank == 0) check(world.broadcast(shaped(out, 2, 3), {.root = 1}), 2);
    if (rank == 1) world.broadcast(managed, {.root = 1}).get();
    if (rank == 0) check(world.reduce(managed, out), 3);
    if (rank == 1) world.reduce(managed, managed).get();
}

TEST_CASE_FIXTURE(Job, "a tensor that is read-only or a copy is refused as an output, however it is passed") {
    for (const std::uint64_t flag : {DLPACK_FLAG_BITMASK_READ_ONLY, DLPACK_FLAG_BITMASK_IS_COPIED}) {
        Matrix matrix(1);
        const DLManagedTensorVersioned managed = matrix.managed(rank == 1 ? flag : 0);
        const auto refused = [&](Future<> operation) {
            check_error(error_of(std::move(operation)), Errc::invalid_argument,
                        {"rank 1", flag == DLPACK_FLAG_BITMASK_READ_ONLY ? "is read-only" : "is a copy"});
            if (rank == 1) CHECK(std::ranges::count(matrix.values, 1.0F) == 7);
        };
        std::vector<float> plain(6);
        const std::vector list{managed};
        refused(world.duplicate().allreduce(managed));
        refused(world.duplicate().allreduce(shaped(plain, 2, 3), managed));
        refused(world.duplicate().allreduce(shaped(managed, 6)));
        refused(world.duplicate().allreduce(cuda::on_stream(managed, nullptr)));
        refused(world.duplicate().allreduce(Buffer(managed)));
        refused(world.duplicate().allreduce_grouped(group(plain, managed)));
        refused(world.duplicate().allreduce_grouped(list));
        const train::NamedCollectives named(world);
        refused(named.allreduce("sum", managed));
        if (rank == 0) continue;
        refused(world.subset({1}).receive(managed, 0));
    }
}
