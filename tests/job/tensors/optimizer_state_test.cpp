#include <tutti/train/elastic.hpp>

#include <torch/optim/schedulers/step_lr.h>

#include <csignal>

#include "job/tensors/two_heads.hpp"
#include "support/logged.hpp"

using namespace tutti;
using namespace tutti::test;

namespace {

namespace optim = torch::optim;

/// The second head gets its first gradient, and so its state, in step 4.
void backward_for(TwoHeads& net, std::int64_t step, int half, double weight = 1) {
    (net.loss(step, half, step >= 4 ? step % 2 : 0) * weight).backward();
}

struct Learner {
    Learner(Job& owner, const OptimizerMaker& make_optimizer, const train::Strategy& strategy)
        : job(owner), optimizer(make_optimizer(net)), trainer(owner.world, net, *optimizer, strategy) {
        job.runtime.run(trainer.start());
    }

    void run_until(std::int64_t last) {
        while (trainer.steps() < last) {
            backward_for(net, trainer.steps(), job.rank);
            job.runtime.run(trainer.step());
            scale_rate(*optimizer, 0.9);
        }
    }

    Job& job;
    TwoHeads net{0};
    std::unique_ptr<optim::Optimizer> optimizer;
    train::DataParallel trainer;
};

struct Saving : Job {
    Saving() = default;
    Saving(const Saving&) = delete;
    ~Saving() { remove_folder(); }

    void remove_folder() {
        world.barrier().get();
        if (rank == 0) std::filesystem::remove_all(folder);
        world.barrier().get();
    }

    std::filesystem::path folder = cue_file(-2);
};

struct OwnOptimizer : optim::Optimizer {
    explicit OwnOptimizer(const std::vector<torch::Tensor>& parameters)
        : Optimizer(parameters, std::make_unique<optim::SGDOptions>(1)) {}

    torch::Tensor step(LossClosure /*closure*/) override {
        for (const torch::Tensor& parameter : param_groups().front().params()) {
            if (parameter.grad().defined()) parameter.data().sub_(parameter.grad(), 0.05);
        }
        return {};
    }
};

OptimizerMaker own_optimizer() {
    return [](const torch::nn::Module& net) { return std::make_unique<OwnOptimizer>(net.parameters()); };
}

}  // namespace

TEST_CASE_FIXTURE(Saving, "a resumed run equals an unbroken one, with each of LibTorch's optimisers") {
    const std::vector makers{sgd_with_momentum(), adamw(),
                             maker_of<optim::Adam>(optim::AdamOptions(0.05).amsgrad(true)),
                             maker_of<optim::Adagrad>(optim::AdagradOptions(0.05).lr_decay(0.1)),
                             maker_of<optim::RMSprop>(optim::RMSpropOptions(0.01).momentum(0.5).centered(true))};
    for (const OptimizerMaker& maker : makers) {
        for (const train::Strategy& strategy : {train::Strategy{}, {.mode = train::Mode::local_sgd}}) {
            Learner unbroken(*this, maker, strategy);
            unbroken.run_until(3);
            runtime.run(unbroken.trainer.save(folder));
            unbroken.run_until(8);

            Learner resumed(*this, maker, strategy);
            for (int attempt = 0; attempt < 2; ++attempt) {  // the second time, the optimiser has later state
                CHECK(runtime.run(resumed.trainer.load(folder)));
                resumed.run_until(8);
                CHECK(distance(resumed.net, unbroken.net) == 0);
            }
            remove_folder();
        }
    }
}

TEST_CASE_FIXTURE(Job, "a checkpoint of release 1.0 loads, and the log says what it lacks") {
    torch::nn::Linear net(2, 1);
    net->to(torch::kFloat64);
    optim::SGD optimizer(net->parameters(), optim::SGDOptions(0.25).momentum(0.5));
    train::DataParallel trainer(world, *net, optimizer);
    runtime.run(trainer.start());
    const Logged log;
    CHECK(runtime.run(trainer.load(FIXTURES "/release-1.0")));
    CHECK(log.count("lacks the state of optimiser 0 (SGD)") == (rank == 0 ? 1 : 0));
    CHECK(trainer.steps() == 2);
    CHECK(net->weight.equal(torch::full_like(net->weight, 0.375)));
    CHECK(net->bias.item<double>() == 1.375);

    net->bias.sum().backward();
    runtime.run(trainer.step());
    CHECK(net->bias.item<double>() == 1.125);
}

TEST_CASE_FIXTURE(Saving, "a run that trains more layers than the saved one keeps its own learning rates") {
    for (const bool was_frozen : {false, true}) {
        TwoHeads saved(0);
        for (torch::Tensor& parameter : saved.trunk->parameters()) parameter.requires_grad_(!was_frozen);
        const auto of_head = adamw()(*saved.heads[0]);
        train::DataParallel first(world, saved, *of_head);
        runtime.run(first.start());
        backward_for(saved, 0, rank);
        runtime.run(first.step());
        runtime.run(first.save(folder));

        TwoHeads net(1);
        optim::AdamW optimizer({optim::OptimizerParamGroup(net.trunk->parameters()),
                                optim::OptimizerParamGroup(net.heads[0]->parameters())},
                               optim::AdamWOptions(0.25));
        train::DataParallel second(world, net, optimizer);
        runtime.run(second.start());
        const Logged log;
        CHECK(runtime.run(second.load(folder)));
        CHECK(log.count("lacks") == (rank == 0 ? 1 : 0));
        CHECK(distance(net, saved) == 0);
        CHECK(optimizer.state().size() == 2);  // the head's weight and bias
        for (auto& group : optimizer.param_groups()) CHECK(group.options().get_lr() == 0.25);
        remove_folder();
    }
}

TEST_CASE_FIXTURE(Job, "a loop that calls the optimiser before the trainer does is refused, in any step") {
    for (const OptimizerMaker& maker : {plain_sgd(), sgd_with_momentum(), adamw(), own_optimizer()}) {
        for (const int earlier_steps : {0, 2}) {
            Learner learner(*this, maker, {});
            learner.run_until(earlier_steps);
            backward_for(learner.net, 0, rank);
            learner.optimizer->step();
            learner.optimizer->zero_grad();
            world.barrier().get();  // the first to throw fails the trainer's sets
            check_error(error_of([&] { runtime.run(learner.trainer.step()); }), Errc::invalid_argument,
                        {"would call it again"});
        }
    }
}

TEST_CASE_FIXTURE(Saving, "a loop that calls the optimiser in place of the trainer is refused by backward and save") {
    for (const OptimizerMaker& maker : {plain_sgd(), sgd_with_momentum(), adamw(), own_optimizer()}) {
        for (const train::Strategy& strategy : {train::Strategy{}, {.accumulation = 2}}) {
            Learner learner(*this, maker, strategy);
            const auto iterate = [&] {
                backward_for(learner.net, 0, rank);
                learner.optimizer->step();
            };
            iterate();
            check_error(error_of(iterate), Errc::invalid_argument, {"await the trainer's step()"});
            iterate();
            CHECK_THROWS_WITH(runtime.run(learner.trainer.save(folder)),
                              doctest::Contains("await the trainer's step()"));
            CHECK(!std::filesystem::exists(folder));
        }
    }
}

TEST_CASE_FIXTURE(Job, "learning rates that differ after uneven epochs are a mismatch, which the update avoids") {
    const auto spread_after_epochs = [&](bool schedules_in_update) {
        TwoHeads net(0);
        const auto optimizer = sgd_with_momentum()(net);
        optim::StepLR scheduler(*optimizer, 4, 0.5);
        train::DataParallel trainer(world, net, {optimizer.get()}, [&](std::int64_t /*step*/) {
            optimizer->step();
            if (schedules_in_update) scheduler.step();
        });
        runtime.run(trainer.start());
        for (const int steps : {rank == 0 ? 6 : 3, 8}) {
            for (int step = 0; step < steps; ++step) {
                backward_for(net, step, rank);
                runtime.run(trainer.step());
                if (!schedules_in_update) scheduler.step();
            }
            runtime.run(trainer.join());
        }
        const torch::Tensor first = net.trunk->weight.detach().clone();
        world.broadcast(first).get();
        return (first - net.trunk->weight).abs().max().item<double>();
    };
    CHECK(spread_after_epochs(true) == 0);
    CHECK_THROWS_WITH(spread_after_epochs(false), doctest::Contains("ranks 0 and 1 have different learning rates"));
}

TEST_CASE_FIXTURE(Job, "a trainer that ends in the middle of a step leaves the optimiser's options as they were") {
    TwoHeads net(0);
    const auto optimizer = plain_sgd()(net);
    {
        train::DataParallel trainer(world, net, *optimizer);
        runtime.run(trainer.start());
        backward_for(net, 0, rank);
    }
    CHECK(static_cast<optim::SGDOptions&>(optimizer->param_groups().front().options()).momentum() == 0);
}

TEST_CASE_FIXTURE(Saving, "an update that calls several optimisers has them all saved") {
    std::vector<TwoHeads> nets{TwoHeads(0), TwoHeads(1)};
    for (TwoHeads& net : nets) {
        const auto first = adamw()(*net.trunk);
        const auto second = sgd_with_momentum()(*net.heads[0]);
        train::DataParallel trainer(world, net, {first.get(), second.get()}, [&](std::int64_t /*step*/) {
            first->step();
            second->step();
        });
        runtime.run(trainer.start());
        runtime.run(trainer.load(folder));
        while (trainer.steps() < 4) {
            backward_for(net, trainer.steps(), rank);
            runtime.run(trainer.step());
            if (trainer.steps() == 2) runtime.run(trainer.save(folder));
        }
    }
    CHECK(distance(nets[0], nets[1]) == 0);
}

TEST_CASE_FIXTURE(Saving, "state that the trainer cannot reach is an error, once the module has been saved") {
    TwoHeads net(0);
    const auto save_after_a_step = [&](train::DataParallel&& trainer) {
        remove_folder();
        runtime.run(trainer.start());
        backward_for(net, 0, rank);
        runtime.run(trainer.step());
        runtime.run(trainer.save(folder));
    };
    const auto no_update = [](std::int64_t /*step*/) {};
    check_error(error_of([&] { save_after_a_step({world, net, no_update}); }), Errc::invalid_argument,
                {"has the module, but not", "{&optimizer}"});
    CHECK(std::filesystem::exists(folder / "tutti-checkpoint.json"));
    OwnOptimizer own(net.parameters());
    check_error(error_of([&] { save_after_a_step({world, net, own}); }), Errc::invalid_argument,
                {"not one of LibTorch's"});

    CHECK_NOTHROW(save_after_a_step({world, net, {}, no_update}));

    const torch::Tensor best_loss = torch::zeros({1});
    const auto save_with_state = [&](bool is_declared) {
        train::DataParallel trainer(world, net, own);
        trainer.add_state("best loss", best_loss);
        if (is_declared) trainer.declare_state_complete();
        save_after_a_step(std::move(trainer));
    };
    check_error(error_of([&] { save_with_state(false); }), Errc::invalid_argument, {"declare_state_complete"});
    CHECK_NOTHROW(save_with_state(true));
}

TEST_CASE_FIXTURE(Saving, "an optimiser that is missing from the list is an error, whoever calls it") {
    for (const OptimizerMaker& maker : {sgd_with_momentum(), adamw()}) {
        for (const bool is_called_by_loop : {false, true}) {
            TwoHeads net(0);
            const auto listed = adamw()(*net.trunk);
            const auto forgotten = maker(*net.heads[0]);
            train::DataParallel trainer(world, net, {listed.get()}, [&](std::int64_t /*step*/) {
                listed->step();
                if (!is_called_by_loop) forgotten->step();
            });
            runtime.run(trainer.start());
            backward_for(net, 0, rank);
            if (is_called_by_loop) forgotten->step();
            runtime.run(trainer.step());
            const auto save = [&] { runtime.run(trainer.save(folder, {.overwrite = true})); };
            check_error(error_of(save), Errc::invalid_argument, {"whatever updates \"left.", "no listed optimiser"});
            trainer.declare_state_complete();
            CHECK_NOTHROW(save());
        }
    }
}

TEST_CASE_FIXTURE(Job, "a replacement gets the optimiser's state" * doctest::test_suite("replaced")) {
    constexpr std::int64_t last_step = 8;
    TwoHeads net(0);
    const auto optimizer = adamw()(net);
    // NOLINTNEXTLINE(*-capturing-lambda-coroutines): the closure outlives its tasks
    const auto body = [&](train::Elastic& elastic) -> Task<> {
        const ProcessSet& set = elastic.set();
        train::DataParallel trainer(set, net, *optimizer);
        co_await trainer.start();
        co_await elastic.restore(trainer);
        while (set.size() < 2) {
            co_await sleep_for(std::chrono::milliseconds(10));
            co_await elastic.commit();
        }
        while (trainer.steps() < last_step) {
            if (trainer.steps() == 5 && set.members()[set.rank()] == 1) std::raise(SIGKILL);
            backward_for(net, trainer.steps(), set.rank());
            co_await trainer.step();
            scale_rate(*optimizer, 0.9);
            if (trainer.steps() % 3 == 0) co_await elastic.commit();
        }
    };
    const ProcessSet survivors = runtime.run(train::run_elastic(world, body));
    CHECK(survivors.members().back() == 2);

    TwoHeads alone(0);
    const auto plain = adamw()(alone);
    for (std::int64_t step = 0; step < last_step; ++step) {
        drop_gradients(alone);
        for (const int half : {0, 1}) backward_for(alone, step, half, 0.5);
        plain->step();
        scale_rate(*plain, 0.9);
    }
    CHECK(survivors.all(distance(net, alone) < 1e-12).get());
}
