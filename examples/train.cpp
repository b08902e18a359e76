// Data-parallel training of a multilayer perceptron on Fashion-MNIST. Try it with: tutti run -n 2 train
//
// Every rank holds the whole model and takes a share of each batch. The sum of the ranks' gradients is the gradient of
// the whole batch, so the number of ranks changes the speed but, rounding aside, not the result.
#include "common/job.hpp"
#include "common/mlp.hpp"
#include "common/progress.hpp"
#include "common/sampler.hpp"
#include "common/sgd.hpp"

#include <tutti/tutti.hpp>

#include <cstdio>
#include <ranges>
#include <span>
#include <vector>

using namespace example;

tutti::Task<> train(tutti::ProcessSet world, const Flags& flags, const Data& data) {
    const Share share{.rank = world.rank(), .ranks = world.size()};
    const Plan plan = make_plan(flags, data.training.size());
    Sampler sampler(data.training, plan.batch, share, flags.seed);
    Mlp model(data.training.features, flags.hidden, class_count, flags.seed);
    Sgd optimizer(model);
    Progress progress(plan);

    for (Layer& layer : model.layers()) co_await world.broadcast(layer.parameters);

    double loss = 0;
    for (std::int64_t step = 1; step <= plan.steps; ++step) {
        loss += model.forward(sampler.next()).loss;

        // A layer's gradient travels while the layers below it compute theirs.
        std::vector<tutti::Future<>> sums;
        for (Layer& layer : model.layers() | std::views::reverse) {
            model.backward(layer);
            sums.push_back(world.allreduce(layer.gradient, {.name = layer.name}));
        }
        co_await tutti::when_all(sums);
        optimizer.step(plan.learning_rate(step));

        if (progress.due(step)) {
            co_await world.allreduce(std::span(&loss, 1));
            if (world.rank() == 0) progress.print(step, loss);
            loss = 0;
        }
    }

    double accuracy = model.test(data.test, share).accuracy;
    co_await world.allreduce(std::span(&accuracy, 1));
    if (world.rank() == 0) {
        if (!flags.save.empty()) model.save(flags.save);
        std::printf("test accuracy %.4f\n", accuracy);
    }
}

int main(int argc, char** argv) { return tutti::run(run_trainer, train, argc, argv); }
