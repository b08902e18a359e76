#include "job/train/trainer/model.hpp"

using namespace tutti;
using namespace tutti::test;
using train::Mode;

namespace {

/// Each rank takes `steps_of` it, and those that have taken any since the last averaging are averaged after each step
/// that is among `averagings`.
Weights local_reference(int ranks, const std::function<int(int)>& steps_of, const std::vector<int>& averagings) {
    Weights common = first_weights(0);
    for (int done = 0; const int until : averagings) {
        Weights sum = scaled(common, 0);
        int workers = 0;
        for (int rank = 0; rank < ranks; ++rank) {
            if (steps_of(rank) <= done) continue;
            Weights own = common;
            for (int step = done; step < std::min(until, steps_of(rank)); ++step)
                add_scaled(own, gradient_of(own, rank, step), -rate);
            add_scaled(sum, own, 1);
            ++workers;
        }
        common = scaled(sum, 1.0 / workers);
        done = until;
    }
    return common;
}

}  // namespace

TEST_CASE("local SGD with a period of 1 is training on averaged gradients") {
    Job job;
    TrainedModel model(job, {.mode = Mode::local_sgd, .period = 1});
    model.run(8);
    CHECK(distance(model.weights(), Reference{job.size}.after(8)) < 1e-6);
    CHECK(model.is_alike_everywhere());
}

TEST_CASE("local SGD averages in its warm-up, then after each period, and when all have joined") {
    Job job;
    TrainedModel model(job, {.mode = Mode::local_sgd, .period = 3, .warm_up = 2});
    const std::vector averagings{1, 2, 5, 8, 10};
    for (int step = 1; step <= 10; ++step) {
        model.run(1);
        const bool is_averaged = step < 10 && std::ranges::count(averagings, step) > 0;
        CHECK(model.is_alike_everywhere() == (is_averaged || job.size == 1));
    }
    model.join();
    CHECK(distance(model.weights(), local_reference(job.size, [](int) { return 10; }, averagings)) < 1e-6);
}

TEST_CASE("under local SGD, a member that has joined adds only the steps that it took") {
    Job job;
    const auto steps_of = [](int rank) { return 2 * rank + 1; };
    TrainedModel model(job, {.mode = Mode::local_sgd, .period = 2});
    model.run(steps_of(job.rank));
    model.join();
    std::vector<int> averagings;
    for (int rank = 0; rank < job.size; ++rank) averagings.push_back(2 * rank + 2);
    CHECK(model.trainer.steps() == steps_of(job.size - 1));
    CHECK(distance(model.weights(), local_reference(job.size, steps_of, averagings)) < 1e-6);
    CHECK(model.is_alike_everywhere());
}

TEST_CASE("the adaptive period follows the mean loss and the learning rate") {
    Job job;
    TrainedModel model(job, {.mode = Mode::local_sgd, .period = 4, .adaptive = true});
    const double share = (job.rank + 1.0) * job.size / job.triangle();  // its mean is 1
    model.run(1, always, {8 * share, 1});                               // the baseline
    model.run(4, always, {1.9 * share, 1});                             // ceil(sqrt(4 * 1.9 / 8)) = 1
    model.run(1, always, {4 * share, 0.25});                            // ceil(sqrt(4 * 4 / 8 * 4)) = 3
    model.run(3, always, {8 * share, 1e-3});                            // at most 16
    model.run(16, always, {1, 1});
    CHECK(distance(model.weights(), local_reference(job.size, [](int) { return 25; }, {1, 5, 6, 9, 25})) < 1e-6);
    check_error(error_of([&] { job.runtime.run(model.trainer.step()); }), Errc::invalid_argument, {"learning rate"});
}

TEST_CASE("an averaging leaves no parameter values in the gradients") {
    Job job;
    SKIP_IF(job.size == 1);
    TrainedModel model(job, {.mode = Mode::local_sgd, .period = 1});
    model.run(1);
    CHECK(std::ranges::count(model.parameters[4].gradient<float>(), 0.0F) == layer_sizes[4]);
}
