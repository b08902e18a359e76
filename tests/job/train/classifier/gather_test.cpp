#include "support/job.hpp"

#include <tutti/train/gather.hpp>

namespace tutti::test {
namespace {

using train::allgather_backward;

TEST_CASE_TEMPLATE("allgather's gradient is the sum over members of the caller's rows", T, float16, bfloat16, float,
                   double) {
    Job job;
    const std::vector<std::vector<std::size_t>> patterns{{2}, {1, 0, 3}, {0}};
    for (const auto& pattern : patterns) {
        const std::size_t rows = pattern[job.rank % pattern.size()];
        std::vector<T> in;
        for (std::size_t index = 0; index < 2 * rows; ++index) in.push_back(T(static_cast<float>(job.rank + index)));

        // Each member's objective is its rank plus one, times half the sum of the gathered squares.
        std::vector<T> out_gradient = job.world.allgather_ragged(shaped(in, rows, 2)).get().values;
        for (T& value : out_gradient) value = T(static_cast<float>(value) * static_cast<float>(job.rank + 1));
        std::vector<T> in_gradient(in.size());
        job.runtime.run(allgather_backward(job.world, out_gradient, shaped(in_gradient, rows, 2)));
        for (std::size_t index = 0; index < in.size(); ++index) {
            CHECK(static_cast<double>(in_gradient[index]) == static_cast<double>(in[index]) * job.triangle());
        }
    }
}

TEST_CASE_FIXTURE(Job, "gradients of allgather that do not fit fail the call on every member, and not the set") {
    const std::string culprit = "rank " + std::to_string(size - 1);
    std::vector<float> out(size, 1.0F);
    std::vector<float> in(1);
    std::vector<double> wide_out(size);
    std::vector<double> wide_in(1);
    std::vector<int> whole_out(size);
    std::vector<int> whole_in(1);
    const auto error_if_last_passes = [&](ConstBuffer bad_out, Buffer bad_in) {
        return error_of([&] {
            runtime.run(is_last() ? allgather_backward(world, bad_out, bad_in) : allgather_backward(world, out, in));
        });
    };
    check_error(error_if_last_passes(std::span(out).subspan(1), in), Errc::invalid_argument, {culprit, "add up to"});
    check_error(error_if_last_passes(out, wide_in), Errc::invalid_argument, {culprit, "float32 and float64"});
    check_error(error_if_last_passes(whole_out, whole_in), Errc::invalid_argument, {culprit, "floating"});
    if (size > 1) check_error(error_if_last_passes(wide_out, wide_in), Errc::invalid_argument, {culprit, "float64"});
    runtime.run(allgather_backward(world, out, in));
    CHECK(in[0] == size);
}

TEST_CASE_FIXTURE(Job, "allgather's gradient may be written over the member's own part, and over no other") {
    std::vector<float> gradient(triangle(), 1.0F);
    const std::span own = std::span(gradient).subspan(rank * (rank + 1) / 2, rank + 1);
    if (size > 1) {
        const std::span front = std::span(gradient).first(own.size());
        check_error(error_of([&] { runtime.run(allgather_backward(world, gradient, front)); }), Errc::invalid_argument,
                    {"rank 1", "overlap"});
    }
    runtime.run(allgather_backward(world, gradient, own));
    CHECK(std::ranges::count(own, size) == rank + 1);
}

}  // namespace
}  // namespace tutti::test
