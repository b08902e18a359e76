// The promises about arithmetic, through every algorithm that reduces.
#include <cmath>
#include <functional>
#include <limits>

#include "job/properties/cases.hpp"
#include "job/properties/values.hpp"
#include "support/job.hpp"

using namespace tutti;
using namespace tutti::test;

namespace {

std::vector<std::string> reducing_algorithms() {
    std::vector<std::string> names = algorithm_names();
    std::erase_if(names,
                  [](const auto& name) { return std::ranges::none_of(operations_under(name), &Operation::reduces); });
    return names;
}

Buffer part_of(Buffer buffer, Share share) {
    return {static_cast<std::byte*>(buffer.data()) + share.offset * buffer.element_size(), share.count, buffer.type()};
}

/// One input's result by every route. `rooted` is the last rank's, and `scattered` has only this rank's share.
struct Results {
    Bytes everywhere;
    Bytes grouped;
    Bytes rooted;
    Bytes scattered;
};

/// Calls `hesitate` before each operation starts, and again while it runs.
Results reduce_by_every_route(const Job& job, Buffer in, Op op, const std::function<void()>& hesitate = [] {}) {
    const Bytes zeros(in.count() * in.element_size());
    Results results{zeros, zeros, zeros, zeros};
    const auto out = [&](Bytes& bytes) { return Buffer(bytes.data(), in.count(), in.type()); };
    const auto halves = [&](Buffer buffer) {
        const std::size_t half = in.count() / 2;
        return std::array{part_of(buffer, {0, half}), part_of(buffer, {half, in.count() - half})};
    };
    const auto finish = [&](Future<> future) {
        hesitate();
        future.get();
        hesitate();
    };
    const ProcessSet& world = job.world;
    hesitate();
    finish(world.allreduce(in, out(results.everywhere), {.op = op}));
    finish(world.allreduce_grouped(halves(in), halves(out(results.grouped)), {.op = op}));
    finish(world.reduce(in, out(results.rooted), {.root = job.size - 1, .op = op}));
    finish(world.reduce_scatter(in, part_of(out(results.scattered), world.share_of(in.count())), {.op = op}));
    return results;
}

std::size_t hash_of(const Bytes& bytes) {
    return std::hash<std::string_view>{}({reinterpret_cast<const char*>(bytes.data()), bytes.size()});
}

void check_same_everywhere(const Job& job, const Bytes& bytes) {
    const std::size_t hash = hash_of(bytes);
    CHECK(std::ranges::count(job.world.allgather_value(hash).get(), hash) == job.size);
}

/// Each rank in turn passes `special` while the others pass `ordinary`, and the result must be `expected`.
template <class T>
void check_reduction(const Job& job, Op op, T special, T ordinary, T expected) {
    for (const std::size_t count : {11, 9001}) {
        INFO(std::string(name_of(op)), " of ", count, " ", std::string(name_of(element_type_of<T>)));
        std::vector<T> in(count, ordinary);
        for (std::size_t index = job.rank; index < count; index += job.size) in[index] = special;
        const Results results = reduce_by_every_route(job, in, op);
        const auto count_wrong = [&](const Bytes& bytes, Share share) {
            const std::span values(reinterpret_cast<const T*>(bytes.data()) + share.offset, share.count);
            const bool expects_nan = std::isnan(static_cast<double>(expected));
            return std::ranges::count_if(values, [&](T value) {
                return expects_nan ? !std::isnan(static_cast<double>(value)) : value != expected;
            });
        };
        CHECK(count_wrong(results.everywhere, {0, count}) == 0);
        CHECK(count_wrong(results.grouped, {0, count}) == 0);
        CHECK(count_wrong(results.rooted, {0, job.is_last() ? count : 0}) == 0);
        CHECK(count_wrong(results.scattered, job.world.share_of(count)) == 0);
    }
}

/// From `limit` on, adding 1 to a `Half` does not change it.
template <class Half>
void check_rounded_once(const Job& job, float limit, float largest) {
    check_reduction(job, Op::sum, Half(limit), Half(1), Half(limit + static_cast<float>(job.size - 1)));
    check_reduction(job, Op::average, Half(largest), Half(largest), Half(largest));
}

template <class Integer>
void check_average(const Job& job, Integer extreme) {
    const auto nearer_zero = static_cast<Integer>(extreme > 0 ? extreme - 1 : extreme + 1);
    check_reduction(job, Op::average, extreme, extreme, extreme);
    check_reduction(job, Op::average, nearer_zero, extreme, nearer_zero);
}

template <class Real>
void check_nan_wins(const Job& job) {
    const Real nan(std::numeric_limits<float>::quiet_NaN());
    check_reduction(job, Op::min, nan, Real(-std::numeric_limits<float>::infinity()), nan);
    check_reduction(job, Op::max, nan, Real(std::numeric_limits<float>::infinity()), nan);
}

/// The hashes of the results for random real numbers, whose bits depend on the order of the reduction.
std::vector<std::size_t> reduce_random_reals(const std::string& algorithm, std::uint64_t seed, bool with_delays) {
    using enum ElementType;
    const Job job({.algorithm = algorithm});
    Random shared(seed);
    Random own(shared.bits() + static_cast<std::uint64_t>(job.rank));
    Random delays(own.bits());
    const auto hesitate = [&] {
        if (with_delays && delays.one_in(3)) std::this_thread::sleep_for(std::chrono::microseconds(delays.below(2000)));
    };
    std::vector<std::size_t> hashes;
    for (const auto& [type, count] : {std::pair{float32, 61}, {float64, 1021}, {float16, 40'009}, {float64, 300'007}}) {
        INFO(count, " ", std::string(name_of(type)));
        Bytes in = inexact_values(own, type, count);
        const Op op = shared.pick({Op::sum, Op::average, Op::product});
        const auto [everywhere, grouped, rooted, scattered] =
            reduce_by_every_route(job, Buffer(in.data(), count, type), op, hesitate);
        check_same_everywhere(job, everywhere);
        check_same_everywhere(job, grouped);
        hashes.insert(hashes.end(), {hash_of(everywhere), hash_of(grouped), hash_of(rooted), hash_of(scattered)});
    }
    return hashes;
}

}  // namespace

TEST_CASE("every member gets the same bits, and again in a run with other timing") {
    for (const std::uint64_t seed : seeds()) {
        for (const std::string& algorithm : reducing_algorithms()) {
            INFO("PROPERTY_SEED=", seed, ", algorithm ", algorithm);
            const std::vector<std::size_t> undisturbed = reduce_random_reals(algorithm, seed, false);
            CHECK((reduce_random_reals(algorithm, seed, true) == undisturbed));
        }
    }
}

TEST_CASE("half and 8-bit types are rounded once, an integer average does not overflow, and NaN wins min and max") {
    for (const std::string& algorithm : reducing_algorithms()) {
        INFO("algorithm ", algorithm);
        const Job job({.algorithm = algorithm});
        check_rounded_once<float16>(job, 2048, 65'504);
        check_rounded_once<bfloat16>(job, 256, 0x1.fep100F);
        check_rounded_once<float8_e4m3fn>(job, 16, 448);
        check_rounded_once<float8_e5m2>(job, 8, 57'344);
        check_average<std::int8_t>(job, INT8_MIN);
        check_average<std::int64_t>(job, INT64_MAX);
        check_average<std::int64_t>(job, INT64_MIN);
        check_average<std::uint32_t>(job, UINT32_MAX);
        check_nan_wins<float16>(job);
        check_nan_wins<float>(job);
    }
}
