#include <sys/resource.h>

#include <array>
#include <cstdint>
#include <cstring>
#include <random>

#include "job/adasum/reference.hpp"
#include "support/job.hpp"
#include "support/sanitizer.hpp"

using namespace tutti;
using namespace tutti::test;

TYPE_TO_STRING(float16);
TYPE_TO_STRING(bfloat16);

namespace {

constexpr ReductionOptions adasum{.op = Op::adasum};

template <class T>
T rounded(double value) {
    return T(static_cast<std::conditional_t<sizeof(T) == 2, float, T>>(value));
}

/// The relative error of one rounding to `T`.
template <class T>
constexpr double roundoff = std::is_same_v<T, bfloat16>  ? 0x1p-8
                            : std::is_same_v<T, float16> ? 0x1p-11
                            : std::is_same_v<T, float>   ? 0x1p-24
                                                         : 0x1p-53;

/// The ranks' inputs differ in length, and are neither parallel nor orthogonal.
template <class T>
std::vector<T> input_of(int rank, std::size_t count, std::size_t seed = 0) {
    std::minstd_rand random(1 + 100'003 * seed + 7919 * static_cast<std::size_t>(rank));
    std::vector<T> values(count);
    for (T& value : values) value = rounded<T>((static_cast<double>(random() % 2001) - 600) * (1 + rank % 3) / 1000);
    return values;
}

template <class T>
bool same_bits(const std::vector<T>& one, const std::vector<T>& other) {
    return one.size() == other.size() &&
           (one.empty() || std::memcmp(one.data(), other.data(), one.size() * sizeof(T)) == 0);
}

/// `result` must be the Adasum of the members' `input_of` with this seed, rounded once.
template <class T>
void check_result(const std::vector<T>& result, int size, std::size_t seed = 0, const ReductionOptions& options = {}) {
    std::vector<Vector> inputs;
    for (int rank = 0; rank < size; ++rank) {
        const std::vector<T> input = input_of<T>(rank, result.size(), seed);
        for (double& value : inputs.emplace_back(input.begin(), input.end())) value *= options.prescale;
    }
    const Vector expected = adasum_of(std::move(inputs));
    const double noise = std::is_same_v<T, float16> ? 0x1p-25 : 1e-9;  // near zero; of the order of the sums
    std::size_t wrong = 0;
    for (std::size_t index = 0; index < result.size(); ++index) {
        const double value = expected[index] * options.postscale;
        if (!(std::abs(result[index] - value) <= std::abs(value) * roundoff<T> + noise)) ++wrong;
    }
    CHECK(wrong == 0);
}

template <class T>
void check_same_on_all(const ProcessSet& set, const std::vector<T>& result) {
    std::vector<T> first = result;
    set.broadcast(first).get();
    CHECK(same_bits(result, first));
}

long peak_kibibytes() {
    rusage usage{};
    ::getrusage(RUSAGE_SELF, &usage);
    return usage.ru_maxrss;
}

}  // namespace

// It comes first, since the peak is that of the whole process.
TEST_CASE("a large buffer is reduced in bounded memory") {
    const Job job;
    std::vector<float> data(std::size_t{12} << 20, 3);
    // How much of the transports' buffers a call touches depends on its lane and on timing, so fill them first.
    const auto even = std::span(data).first(data.size() / job.size * job.size);
    for (int lane = 0; lane < job.world.lanes(); ++lane) job.world.alltoall(even, even).get();
    const long before = peak_kibibytes();
    job.world.allreduce(data, adasum).get();
    if (!is_sanitized()) CHECK(peak_kibibytes() - before < 20 << 10);
    CHECK(same_bits(data, std::vector<float>(data.size(), 3)));
}

TEST_CASE_TEMPLATE("every member gets the definition's bits, in place or not", T, float16, bfloat16, float, double) {
    const Job job;
    const std::size_t small = (64 << 10) / sizeof(T);
    for (const std::size_t count : std::array<std::size_t, 8>{0, 1, 3, 7, 4099, small, small + 1, 42'000}) {
        CAPTURE(count);
        std::vector<T> input = input_of<T>(job.rank, count);
        std::vector<T> output(count);
        job.world.allreduce(input, output, adasum).get();
        if (job.is_last()) check_result(output, job.size);
        check_same_on_all(job.world, output);
        CHECK(same_bits(input, input_of<T>(job.rank, count)));
        job.world.allreduce(input, adasum).get();
        CHECK(same_bits(input, output));
    }
}

TEST_CASE("a buffer that takes several turns is reduced while another set works") {
    const Job job;
    const ProcessSet other = job.world.duplicate();
    std::vector<double> data = input_of<double>(job.rank, 300'007);
    auto reduced = job.world.allreduce(data, adasum);
    for (int turn = 0; turn < 20; ++turn) other.barrier().get();
    reduced.get();
    check_same_on_all(job.world, data);
    if (job.is_last()) check_result(data, job.size);
}

TEST_CASE_TEMPLATE("inputs are prescaled and the result is postscaled", T, float16, double) {
    const Job job;
    const ReductionOptions options{.op = Op::adasum, .prescale = -1e6, .postscale = 3e-6};
    std::vector<T> data = input_of<T>(job.rank, 1001);
    job.world.allreduce(data, options).get();
    check_result(data, job.size, 0, options);
}

TEST_CASE("a half is rounded once, even just beside a tie") {
    const Job job;
    std::array half{float16(1.0F)};
    std::array brain{bfloat16(1.0F)};
    job.world.allreduce(half, {.op = Op::adasum, .postscale = 1 + 0x1p-11 + 0x1p-40}).get();
    job.world.allreduce(brain, {.op = Op::adasum, .postscale = 1 + 3 * 0x1p-8 - 0x1p-40}).get();
    CHECK(static_cast<float>(half[0]) == 1 + 0x1p-10F);
    CHECK(static_cast<float>(brain[0]) == 1 + 0x1p-7F);
}

TEST_CASE("orthogonal inputs add") {
    const Job job;
    const std::vector<float> sum = input_of<float>(0, 20'011);
    std::vector<float> data(sum.size());
    for (std::size_t index = job.rank; index < data.size(); index += job.size) data[index] = sum[index];
    job.world.allreduce(data, adasum).get();
    CHECK(data == sum);
}

TEST_CASE("identical inputs average") {
    const Job job;
    std::vector<float> data = input_of<float>(0, 20'011);
    job.world.allreduce(data, adasum).get();
    CHECK(data == input_of<float>(0, data.size()));
}

TEST_CASE("a vector that is zero, or too short to have a direction, keeps the coefficient one") {
    const Job job;
    Vector zeros(10);
    Vector lone(10, job.is_last() ? 5 : 0);
    Vector tiny(10, 0x1p-300);
    job.world.allreduce_grouped(group(zeros, lone, tiny), adasum).get();
    CHECK(zeros == Vector(10));
    CHECK(lone == Vector(10, 5));
    CHECK(tiny == Vector(10, job.size * 0x1p-300));
}

TEST_CASE("a NaN spoils its own buffer and no other") {
    const Job job;
    std::vector<float> spoilt{1, 2, job.is_last() ? std::nanf("") : 3};
    std::vector<float> sound{1, 2, 3};
    job.world.allreduce_grouped(group(spoilt, sound), adasum).get();
    CHECK(std::isnan(spoilt[2]));
    CHECK(sound == std::vector<float>{1, 2, 3});
}

TEST_CASE("each buffer in a group of mixed types has coefficients of its own") {
    const Job job;
    auto halves = input_of<float16>(job.rank, 3, 1);
    auto doubles = input_of<double>(job.rank, 20'011, 2);
    std::vector<float> nothing;
    auto brains = input_of<bfloat16>(job.rank, 1001, 3);
    auto floats = input_of<float>(job.rank, 42'000, 4);
    job.world.allreduce_grouped(group(halves, doubles, nothing, brains, floats), adasum).get();
    check_result(halves, job.size, 1);
    check_result(doubles, job.size, 2);
    check_result(brains, job.size, 3);
    check_result(floats, job.size, 4);
}

TEST_CASE("a group of several batches is reduced out of place") {
    const Job job;
    std::vector<Vector> inputs;
    std::vector<Vector> outputs;
    for (std::size_t index = 0; index < 300; ++index) {
        inputs.push_back(input_of<double>(job.rank, 6 * index + 1, index));
        outputs.emplace_back(inputs.back().size());
    }
    job.world.allreduce_grouped(inputs, outputs, adasum).get();
    for (std::size_t index = job.rank; index < outputs.size(); index += job.size) {
        check_result(outputs[index], job.size, index);
    }
}

TEST_CASE("an empty group finishes") {
    const Job job;
    std::vector<Vector> none;
    CHECK_NOTHROW(job.world.allreduce_grouped(none, adasum).get());
}

TEST_CASE("a subset pairs its members by their ranks in it") {
    const Job job;
    const ProcessSet set = job.world.split(job.rank == 1 ? 1 : 0).get();
    std::vector<float> data = input_of<float>(set.rank(), 20'011);
    set.allreduce(data, adasum).get();
    check_result(data, set.size());
}

TEST_CASE("what adasum cannot do is refused") {
    const Job job;
    std::vector<float> floats(job.size);
    std::vector<std::int32_t> integers(4);
    std::array<float, 1> share{};
    const auto check_refused = [](Future<> future, std::initializer_list<std::string_view> parts) {
        check_error(error_of(std::move(future)), Errc::invalid_argument, parts);
    };
    const auto fresh = [&] { return job.world.duplicate(); };
    check_refused(fresh().allreduce(integers, adasum), {"adasum", "int32"});
    check_refused(fresh().allreduce_grouped(group(floats, integers), adasum), {"int32", "buffer 1"});
    check_refused(fresh().allreduce_grouped(group(floats, floats), adasum), {"overlap"});
    check_refused(fresh().allreduce(floats, {.op = Op::adasum, .prescale = HUGE_VAL}), {"finite"});
    check_refused(fresh().allreduce(floats, {.op = Op::adasum, .postscale = std::nan("")}), {"finite"});
    check_refused(fresh().reduce_scatter(floats, share, adasum), {"allreduce alone"});
}

TEST_CASE("members that disagree on the count are told so") {
    for (const std::size_t odd_count : {0, 299, 100'000}) {
        const Job job;
        SKIP_IF(job.size == 1);
        std::vector<float> data(job.is_last() ? odd_count : 300);
        check_error(error_of(job.world.allreduce(data, adasum)), Errc::mismatch, {"count is", "300"});
    }
}
