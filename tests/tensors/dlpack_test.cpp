#include <tutti/dlpack.hpp>

#include <array>

#include "support/job.hpp"

using namespace tutti;
using namespace tutti::test;

namespace {

/// Two rows of three floats, after one that `byte_offset` skips.
struct Matrix {
    explicit Matrix(float value) { values.fill(value); }
    Matrix(const Matrix&) = delete;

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
