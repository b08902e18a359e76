#include "job/train/trainer/model.hpp"

using namespace tutti;
using namespace tutti::test;
using train::Compression;

namespace {

train::Strategy with_outer(int period, int fragments = 1, int delay = 0) {
    return {.mode = train::Mode::local_sgd,
            .period = period,
            .outer = train::OuterOptimizer(),
            .fragments = fragments,
            .delay = delay};
}

std::vector<double*> row_of(Weights& weights) {
    std::vector<double*> row;
    for (auto& layer : weights) {
        for (double& weight : layer) row.push_back(&weight);
    }
    return row;
}

/// All members' local SGD with the outer optimiser, in one process and in float64.
class OuterReference {
public:
    OuterReference(const train::Strategy& strategy, std::vector<int> steps_by_rank)
        : strategy_(strategy),
          steps_(std::move(steps_by_rank)),
          own_(steps_.size(), shared_),
          last_sent_(strategy.fragments) {
        for (int step = 1; step <= std::ranges::max(steps_); ++step) {
            for (int rank = 0; rank < std::ssize(own_); ++rank) {
                if (step <= steps_[rank]) add_scaled(own_[rank], gradient_of(own_[rank], rank, step - 1), -rate);
            }
            if (step == arrival_) arrive();
            for (int fragment = 0; fragment < strategy.fragments; ++fragment) {
                const int offset = (fragment + 1) * *strategy.period / strategy.fragments;
                if (step >= offset && (step - offset) % *strategy.period == 0) send(fragment, step);
            }
            if (step == arrival_) arrive();
        }
    }

    const Weights& own(int rank) const { return own_[rank]; }

    /// The mean of the members with steps that some fragment lacks.
    Weights after_join() {
        if (arrival_ > 0) arrive();
        Weights sum = scaled(shared_, 0);
        int workers = 0;
        for (std::size_t rank = 0; rank < own_.size(); ++rank) {
            if (steps_[rank] <= std::ranges::min(last_sent_)) continue;
            add_scaled(sum, own_[rank], 1);
            ++workers;
        }
        return workers > 0 ? scaled(sum, 1.0 / workers) : shared_;
    }

private:
    void send(int fragment, int step) {
        const std::vector<double*> shared = row_of(shared_);
        const std::vector<double*> momentum = row_of(momentum_);
        std::vector<std::vector<double*>> own;
        std::vector<std::vector<double*>> corrections;
        corrections_.assign(own_.size(), scaled(shared_, 0));
        for (std::size_t rank = 0; rank < own_.size(); ++rank) {
            own.push_back(row_of(own_[rank]));
            corrections.push_back(row_of(corrections_[rank]));
        }
        const auto works = [&](int steps) { return steps > last_sent_[fragment]; };
        const auto workers = static_cast<double>(std::ranges::count_if(steps_, works));
        const std::size_t end = shared.size() * (fragment + 1) / strategy_.fragments;
        for (std::size_t index = shared.size() * fragment / strategy_.fragments; index < end; ++index) {
            double change = 0;
            for (std::size_t rank = 0; rank < own.size(); ++rank) {
                if (works(steps_[rank])) change += (*shared[index] - *own[rank][index]) / workers;
            }
            *momentum[index] = 0.9 * *momentum[index] + change;
            *shared[index] -= 0.7 * (change + 0.9 * *momentum[index]);
            for (std::size_t rank = 0; rank < own.size(); ++rank)
                *corrections[rank][index] = *shared[index] - *own[rank][index];
        }
        last_sent_[fragment] = step;
        arrival_ = step + strategy_.delay;
    }

    void arrive() {
        for (std::size_t rank = 0; rank < own_.size(); ++rank) add_scaled(own_[rank], corrections_[rank], 1);
        arrival_ = 0;
    }

    train::Strategy strategy_;
    std::vector<int> steps_;
    Weights shared_ = first_weights(0);
    Weights momentum_ = scaled(shared_, 0);
    std::vector<Weights> own_;
    std::vector<Weights> corrections_;
    std::vector<int> last_sent_;
    int arrival_ = 0;
};

}  // namespace

TEST_CASE("the outer optimiser follows its rule, whole and in fragments that arrive late") {
    Job job;
    for (const train::Strategy& strategy :
         {with_outer(3), with_outer(7, 3), with_outer(7, 3, 2), with_outer(4, 1, 4)}) {
        for (const int steps : {12, 17}) {
            TrainedModel model(job, strategy);
            model.run(steps);
            OuterReference reference(strategy, std::vector(job.size, steps));
            CHECK(distance(model.weights(), reference.own(job.rank)) < 1e-5);
            model.join();
            CHECK(distance(model.weights(), reference.after_join()) < 1e-5);
            CHECK(model.is_alike_everywhere());
        }
    }
}

TEST_CASE("a member that has joined adds to each fragment once more, and then no longer") {
    Job job;
    std::vector<int> steps;
    for (int rank = 0; rank < job.size; ++rank) steps.push_back(job.size - rank == 1 ? 20 : 5 + 6 * (rank % 3));
    for (const train::Strategy& strategy : {with_outer(4), with_outer(6, 3, 2)}) {
        TrainedModel model(job, strategy);
        model.run(steps[job.rank]);
        model.join();
        CHECK(distance(model.weights(), OuterReference(strategy, steps).after_join()) < 1e-5);
        CHECK(model.is_alike_everywhere());
        CHECK(model.trainer.steps() == 20);
    }
}

TEST_CASE("the warm-up averages, and the first period begins after it") {
    Job job;
    train::Strategy strategy = with_outer(3);
    strategy.warm_up = 2;
    TrainedModel model(job, strategy);
    model.run(2);
    const Weights shared = Reference{job.size}.after(2);
    CHECK(distance(model.weights(), shared) < 1e-6);
    model.run(3);
    Weights expected = scaled(shared, 1 - 0.7 * 1.9);
    for (int rank = 0; rank < job.size; ++rank) {
        Weights own = shared;
        for (int pass = 2; pass < 5; ++pass) add_scaled(own, gradient_of(own, rank, pass), -rate);
        add_scaled(expected, own, 0.7 * 1.9 / job.size);
    }
    CHECK(distance(model.weights(), expected) < 1e-5);
}

TEST_CASE("quantized changes give all members the same weights, near those of the rule") {
    Job job;
    for (const auto& [compression, tolerance] : {std::pair(Compression::int8, 0.01), {Compression::int4, 0.15}}) {
        train::Strategy strategy = with_outer(4);
        strategy.compression = compression;
        TrainedModel model(job, strategy);
        model.run(12);
        const double error = distance(model.weights(), OuterReference(strategy, std::vector(job.size, 12)).own(0));
        CHECK(error < tolerance);
        CHECK((error > 1e-5) == (job.world.host_count() > 1));
        CHECK(model.is_alike_everywhere());
    }
}

TEST_CASE("error feedback delivers gradients that are far below a block's rounding") {
    Job job;
    std::vector<float> totals(500);
    std::optional<train::Parameter> parameter;
    train::Trainer trainer(job.world, {.compression = Compression::int4}, [&](std::int64_t) {
        std::ranges::transform(totals, parameter->gradient<float>(), totals.begin(), std::plus());
    });
    parameter = trainer.add("totals", totals);
    job.runtime.run(trainer.start());
    const auto gradient_at = [](std::size_t index) { return index % 16 == 0 ? 1.0F : 0.01F; };
    for (int step = 0; step < 100; ++step) {
        for (std::size_t index = 0; index < totals.size(); ++index)
            parameter->gradient<float>()[index] = gradient_at(index);
        trainer.ready(*parameter);
        job.runtime.run(trainer.step());
    }
    float worst = 0;
    for (std::size_t index = 0; index < totals.size(); ++index)
        worst = std::max(worst, std::abs(totals[index] - 100 * gradient_at(index)));
    CHECK(worst < 0.4);  // what one step leaves out
}

TEST_CASE("a NaN in a quantized gradient skips the step, and leaves no trace") {
    Job job;
    TrainedModel model(job, {.compression = Compression::int8});
    model.steepness = job.is_last() ? NAN : 1e20;
    model.run(1);
    CHECK(model.trainer.skipped_steps() == 1);
    model.steepness = 1;
    model.pass = 0;
    model.run(4);
    CHECK(distance(model.weights(), Reference{job.size}.after(4)) < 0.01);
}

TEST_CASE("weights that the program sets after the start are the shared ones, if all set the same") {
    Job job;
    for (const bool differ : {false, true}) {
        TrainedModel model(job, with_outer(2, 2));
        model.learning_rate = 0;
        const float value = differ ? static_cast<float>(job.rank) : 10;
        std::ranges::fill(model.layers[1], value);
        if (differ && job.size > 1) {
            CHECK_THROWS_WITH(model.run(1), doctest::Contains("from different weights"));
            continue;
        }
        model.run(job.is_last() ? 6 : 0);
        model.join();
        CHECK(model.layers[1] == std::vector(layer_sizes[1], value));
    }
}

TEST_CASE("an outer optimiser goes on from a checkpoint of allreduce, and says why not from one of other fragments") {
    Job job;
    const JobFolder folder(job);
    TrainedModel first(job, {});
    first.run(2);
    job.runtime.run(first.trainer.save(folder.path));

    train::Strategy strategy = with_outer(3);
    TrainedModel loaded(job, strategy);
    loaded.run(4);
    job.runtime.run(loaded.trainer.load(folder.path));
    loaded.pass = 2;
    loaded.run(7);
    strategy.warm_up = 2;
    TrainedModel warmed(job, strategy);
    warmed.run(9);
    CHECK(distance(loaded.weights(), warmed.weights()) < 1e-5);

    job.runtime.run(loaded.trainer.save(folder.path));
    TrainedModel other(job, with_outer(3, 3));
    check_error(error_of([&] { job.runtime.run(other.trainer.load(folder.path)); }), Errc::mismatch, {"`fragments`"});
}
