// Two tasks on one trunk. Try it with: tutti run -n 4 two_heads
//
// The first half of the ranks learns which of Fashion-MNIST's ten articles an image shows, and the second half which of
// four departments sells it. Each half shares a head, and all ranks share the trunk.
#include "common/job.hpp"
#include "common/model.hpp"
#include "common/plan.hpp"
#include "common/progress.hpp"

#include <tutti/train.hpp>

#include <array>
#include <cstdio>
#include <optional>
#include <utility>
#include <vector>

using namespace example;
using namespace tutti::train;

enum Department : std::uint8_t { tops, trousers_and_dresses, shoes, bags };

Data labelled_by_department(Data data) {
    constexpr std::array<Department, class_count> departments{
        tops, trousers_and_dresses, tops, trousers_and_dresses, tops, shoes, tops, shoes, bags, shoes};
    for (Dataset* dataset : {&data.training, &data.test}) {
        for (std::uint8_t& label : dataset->labels) label = departments[label];
    }
    return data;
}

tutti::Task<> train(const Job& job) {
    const tutti::ProcessSet& world = job.world;
    if (world.size() < 2) throw UsageError("two heads need two ranks or more: start this with `tutti run -n 2`");
    const int task = world.rank() < world.size() / 2 ? 0 : 1;
    const tutti::ProcessSet half = co_await world.split(task);
    Data data = job.data;
    if (task == 1) data = labelled_by_department(std::move(data));

    const Plan plan = make_plan(job.flags, data.training.size());
    const Sampler sampler(half, {.samples = data.training.size(), .batch = plan.batch, .seed = job.flags.seed + task});

    std::optional<Model> model;  // outlives the trainer, which has its buffers
    Trainer trainer(world, job.flags.strategy, [&](std::int64_t step) { model->update(plan.learning_rate(step)); });
    // A parameter has one size on all ranks, whatever their sets, so the second head has classes to spare.
    model.emplace(trainer, job, ParameterOptions{.set = half});
    co_await trainer.start();

    // A head follows its task's mean loss. The trunk follows the mean of both, weighted by the sizes of the halves.
    const double row_weight = half.size() / static_cast<double>(plan.batch);
    Metrics metrics(world);
    Progress progress(plan, 0);

    for (std::int64_t step = 1; step <= plan.steps; ++step) {
        const Batch batch = make_batch(data.training, sampler.indices(step - 1));
        const Score score = co_await model->forward(batch);
        co_await model->backward(row_weight);
        co_await trainer.step();

        const auto rows = static_cast<double>(score.rows);
        metrics.add_mean("loss", score.loss / rows, rows);
        if (step % plan.steps_per_epoch == 0 || step == plan.steps) {
            const auto means = co_await metrics.reduce();
            if (world.rank() == 0) progress.print(step, means.at("loss"));
        }
    }

    const double accuracy = co_await model->accuracy(half, data.test);
    const std::vector<double> accuracies = co_await gather_results(world, accuracy);
    if (world.rank() == 0) {
        std::printf("test accuracy for articles %.4f\n", accuracies.front());
        std::printf("test accuracy for departments %.4f\n", accuracies.back());
    }
}

int main(int argc, char** argv) {
    const Program program{
        .purpose = "Trains one trunk on two tasks, with a head and a batch for each half of the ranks.",
        .has_all_flags = false};
    return run_job(train, program, argc, argv);
}
