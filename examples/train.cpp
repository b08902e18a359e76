// Data-parallel training of a multilayer perceptron on Fashion-MNIST. Try it with: tutti run -n 2 train
//
// The loop is the same for every strategy. Each rank takes a share of each batch, and all rows weigh the same. So the
// number of ranks changes the speed but, rounding aside, not the result, except under local SGD and Adasum.
//
// With `tutti run -n 3 --min-ranks 2 train --elastic` it survives the loss of a rank: the others start `train` again,
// and go on from their last commit.
#include "common/job.hpp"
#include "common/model.hpp"
#include "common/plan.hpp"
#include "common/progress.hpp"

#include <tutti/train.hpp>

#include <algorithm>
#include <cinttypes>
#include <cstdio>
#include <optional>
#include <span>
#include <vector>

using namespace example;
using namespace tutti::train;

/// The part of this rank's `samples` for one of a step's `passes`. It may be empty.
std::span<const std::size_t> part_of(std::span<const std::size_t> samples, int pass, int passes) {
    return samples.first(samples.size() * (pass + 1) / passes).subspan(samples.size() * pass / passes);
}

tutti::Task<> train(const Job& job) {
    const auto& [world, flags, data, device, opencl, elastic] = job;
    const Strategy& strategy = flags.strategy;
    const bool prints = world.rank() == 0;
    const Plan plan = make_plan(flags, data.training.size());
    const Sampler sampler(world, {.samples = data.training.size(), .batch = plan.batch, .seed = flags.seed});

    std::optional<Model> model;  // outlives the trainer, which has its buffers
    Trainer trainer(world, strategy, [&](std::int64_t step) { model->update(plan.learning_rate(step)); });
    model.emplace(trainer, job);
    co_await trainer.start();
    if (elastic != nullptr) {
        co_await elastic->restore(trainer, flags.checkpoint);
    } else if (!flags.checkpoint.empty()) {
        co_await trainer.load(flags.checkpoint);
    }
    if (prints && trainer.batches() > 0) std::printf("resuming after step %" PRId64 "\n", trainer.batches());

    // With this weight for each row, the ranks' gradients combine to that of a full batch's mean loss. The rows of an
    // epoch's short last batch weigh as much as all others.
    const double row_weight = (strategy.op == tutti::Op::sum ? 1 : world.size()) / static_cast<double>(plan.batch);
    const std::int64_t last_step = std::min(plan.steps, flags.stop_after.value_or(plan.steps));
    Metrics metrics(world);
    Progress progress(plan, trainer.batches());

    for (std::int64_t step = trainer.batches() + 1; step <= last_step; ++step) {
        const std::vector<std::size_t> samples = sampler.indices(step - 1);
        const auto rows = static_cast<double>(samples.size());
        double loss = 0;
        for (int pass = 0; pass < strategy.accumulation; ++pass) {
            const Batch batch = make_batch(data.training, part_of(samples, pass, strategy.accumulation));
            const Score score = co_await model->forward(batch);
            co_await model->backward(row_weight);
            loss += score.loss / std::max(rows, 1.0);
            co_await trainer.step({.loss = loss, .learning_rate = plan.learning_rate(step)});
        }
        metrics.add_mean("loss", loss, rows);

        if (step % plan.steps_per_epoch == 0 || step == last_step) {
            const auto means = co_await metrics.reduce();
            if (prints) progress.print(step, means.at("loss"));
        }
        // The last one too comes before `join`, whose averaging under local SGD an unbroken run would not have.
        if (!flags.checkpoint.empty() && (step % plan.steps_per_checkpoint == 0 || step == last_step)) {
            co_await trainer.save(flags.checkpoint);
            if (prints) std::printf("checkpoint after step %" PRId64 "\n", step);
        }
        if (elastic != nullptr && step % flags.commit_every == 0) co_await elastic->commit();
    }
    co_await trainer.join();

    if (!flags.save.empty()) co_await model->save(world, flags.save);
    const double accuracy = co_await model->accuracy(world, data.test);
    if (prints) std::printf("test accuracy %.4f\n", accuracy);
}

int main(int argc, char** argv) {
    return run_job(train, {.purpose = "Trains a multilayer perceptron on Fashion-MNIST, on all ranks of a job."}, argc,
                   argv);
}
