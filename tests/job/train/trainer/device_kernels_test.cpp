// The trainer's arithmetic on a device, compared with the host's.
#include <tutti/detail/device_arithmetic.hpp>
#include <tutti/train/trainer.hpp>

#include <deque>

#include "support/floating.hpp"
#include "support/gpu_job.hpp"

namespace tutti::test {
namespace {

namespace arithmetic = detail::device_arithmetic;

template <class T>
struct ClippedStep {
    double norm = 0;
    std::int64_t skipped = 0;
    std::vector<T> gradients;  ///< All, in order.
};

/// One step of a member alone. `is_on_device` says where each gradient is.
template <class T>
ClippedStep<T> clip_gradients(GpuJob& job, const std::vector<std::vector<T>>& gradients, auto is_on_device) {
    std::deque<Array<T>> arrays;
    std::vector<train::Parameter> parameters;
    train::Trainer trainer(job.world.subset({job.rank}), {.clip_norm = 1000}, [](std::int64_t) {});
    std::vector<std::vector<T>> values = gradients;
    for (const std::vector<T>& gradient : gradients) {
        const std::size_t index = arrays.size();
        const Buffer storage = arrays.emplace_back(job, gradient, is_on_device(index)).all();
        parameters.push_back(trainer.add(std::to_string(index), values[index], {.gradient = storage}));
    }
    job.runtime.run(trainer.start());
    for (const train::Parameter& parameter : parameters) trainer.ready(parameter);
    job.runtime.run(trainer.step());

    ClippedStep<T> step{trainer.gradient_norm(), trainer.skipped_steps(), {}};
    for (const Array<T>& array : arrays) std::ranges::copy(array.read(), std::back_inserter(step.gradients));
    return step;
}

TEST_CASE_FIXTURE(GpuJob, "the device scales and adds from each floating type to each with the host's bits") {
    for_each_floating_type([&]<class To>(To) {
        for_each_floating_type([&]<class From>(From) {
            constexpr std::size_t count = 3000;
            const std::vector<From> numbers = scattered_numbers<From>(count + 2, 1);
            std::vector<To> expected = scattered_numbers<To>(count + 2, 2);
            const Array<From> from(*this, numbers);
            const Array<To> to(*this, expected);
            for (std::size_t index = 0; index < count; ++index)
                expected[index + 1] = scaled_to<To>(numbers[index + 2], -7.0 / 3);
            arithmetic::convert(to.part(1, count), from.part(2, count), -7.0 / 3);
            CHECK(is_same(to.read(), expected));

            for (std::size_t index = 0; index < count; ++index)
                expected[index + 2] = added_to(expected[index + 2], numbers[index + 1]);
            arithmetic::add(to.part(2, count), from.part(1, count));
            CHECK(is_same(to.read(), expected));
        });
    });
}

TEST_CASE_FIXTURE(GpuJob, "clipping gives the same bits wherever the gradients are") {
    for_each_floating_type([&]<class T>(T) {
        std::vector<std::vector<T>> gradients;
        for (const std::size_t count : {700, 0, 2 * 65'536 + 5, 1, 65'536})
            gradients.push_back(scattered_numbers<T>(count, gradients.size()));
        long double squares = 0;
        for (const std::vector<T>& gradient : gradients) {
            for (const T number : gradient) squares += std::pow(static_cast<long double>(number), 2);
        }
        const ClippedStep<T> on_host = clip_gradients(*this, gradients, [](std::size_t) { return false; });
        CHECK(std::abs(on_host.norm / std::sqrt(squares) - 1) < 1e-13);
        REQUIRE(on_host.norm > 1000);
        for (const std::size_t stride : {1, 2}) {
            const auto found = clip_gradients(*this, gradients, [&](std::size_t index) { return index % stride == 0; });
            CHECK(found.norm == on_host.norm);
            CHECK(is_same(found.gradients, on_host.gradients));
        }
    });
}

TEST_CASE_FIXTURE(GpuJob, "a gradient on the device that is not finite has the step skipped, and all are cleared") {
    for_each_floating_type([&]<class T>(T) {
        std::vector gradients{scattered_numbers<T>(300, 1), scattered_numbers<T>(300, 2)};
        arithmetic::Gauge gauge;
        for (const double last : {1.0, -HUGE_VAL, 1.0, std::nan("")}) {
            gradients[1].back() = scaled_to<T>(last, 1);
            const Array<T> first(*this, gradients[0]);
            const Array<T> second(*this, gradients[1]);
            CHECK(gauge.are_finite(std::array<ConstBuffer, 2>{first.all(), second.all()}) == (last == 1));
        }
        const ClippedStep<T> step = clip_gradients(*this, gradients, [](std::size_t) { return true; });
        CHECK(step.skipped == 1);
        CHECK(is_same(step.gradients, std::vector(600, scaled_to<T>(0.0, 1))));
    });
}

TEST_CASE_FIXTURE(GpuJob, "a gauge takes more pieces than it has room for at once, even in the middle of a buffer") {
    const Array<float> twos(*this, 2 * arithmetic::piece_length + 3, 2);
    std::vector<ConstBuffer> buffers;
    std::vector<double> expected;
    for (std::size_t count = 1; count <= 1023; ++count) {
        buffers.emplace_back(twos.part(0, count));
        expected.push_back(4 * static_cast<double>(count));
    }
    buffers.emplace_back(twos.all());
    expected.insert(expected.end(), {4.0 * arithmetic::piece_length, 4.0 * arithmetic::piece_length, 12});
    arithmetic::Gauge gauge;
    CHECK(std::ranges::equal(gauge.square_pieces(buffers), expected));
}

TEST_CASE_FIXTURE(GpuJob, "kernels follow the streams of all their buffers, and those streams follow them") {
    SKIP_IF(!can_hold_streams());
    const Array<float> first(*this, 8, 1);
    Stream other = open_stream();
    {
        DeviceMemory second(8 * sizeof(float), other);
        const std::vector<float> threes(8, 3);
        const auto with_late_write = [&](auto action) {
            second.clear();
            const Gate gate(other);
            second.write(threes.data());
            const std::jthread opener([&] {
                pause_for(30ms);
                gate.open();
            });
            action();
        };
        arithmetic::Gauge gauge;
        const std::array<ConstBuffer, 2> both{first.all(), second.span<float>(0, 8)};
        with_late_write([&] { CHECK(std::ranges::equal(gauge.square_pieces(both), std::array{8.0, 72.0})); });
        finish_stream(other);
        with_late_write([&] {
            arithmetic::convert(first.all(), second.span<float>(0, 8), 2);
            second.clear();
            CHECK(first.read() == std::vector<float>(8, 6));
        });
    }
    close_stream(other);
}

}  // namespace
}  // namespace tutti::test
