// Each loop runs twice: under `DataParallel` on two ranks, and in plain LibTorch on whole batches.
#include <tutti/train/sampler.hpp>

#include <torch/csrc/autograd/autograd.h>
#include <torch/csrc/autograd/custom_function.h>

#include "job/tensors/two_heads.hpp"

using namespace tutti;
using namespace tutti::test;

namespace {

/// What the body of a loop works with.
struct Iteration {
    using Loss = std::function<torch::Tensor(int half)>;

    /// A rank takes its half, and one process the mean of both. An undefined loss stands for no backward pass.
    void backward(const Loss& loss_of_half) const {
        const std::vector<int> halves = rank ? std::vector{*rank} : std::vector{0, 1};
        for (const int half : halves) {
            if (const torch::Tensor loss = loss_of_half(half); loss.defined()) (loss / (rank ? 1 : 2)).backward();
        }
    }

    void backward(std::int64_t batch, std::size_t head = 0) const {
        backward([&](int half) { return net.loss(batch, half, head); });
    }

    void clip() const { torch::nn::utils::clip_grad_norm_(net.parameters(), 0.1); }

    TwoHeads& net;
    torch::optim::Optimizer& optimizer;
    std::optional<int> rank;
    int number;
};

constexpr int iterations = 6;

/// The last rank runs out of data after `last_ranks_iterations`, for which `body` must allow.
void check_loop(Job& job, const std::function<void(const Iteration&)>& body, const train::Strategy& strategy = {},
                int last_ranks_iterations = iterations) {
    for (const OptimizerMaker& make_optimizer : {plain_sgd(), sgd_with_momentum(), adamw()}) {
        TwoHeads alone(0);
        const auto plain = make_optimizer(alone);
        TwoHeads net(job.rank);
        const auto optimizer = make_optimizer(net);
        train::DataParallel trainer(job.world, net, *optimizer, strategy);
        job.runtime.run(trainer.start());
        for (int epoch = 0; epoch < 2; ++epoch) {
            for (int number = 0; number < iterations; ++number) {
                body({alone, *plain, std::nullopt, number});
                if ((number + 1) % strategy.accumulation != 0) continue;
                plain->step();
                drop_gradients(alone);
            }
            for (int number = 0; number < (job.is_last() ? last_ranks_iterations : iterations); ++number) {
                body({net, *optimizer, job.rank, number});
                job.runtime.run(trainer.step());
            }
            job.runtime.run(trainer.join());
            CHECK(distance(net, alone) < 1e-12);
        }
        CHECK(distance(alone, TwoHeads(0)) > 1e-3);
    }
}

/// Passes its input on, and runs `inner` in the middle of the backward pass, as gradient checkpointing does.
struct Nested : torch::autograd::Function<Nested> {
    static torch::Tensor forward(torch::autograd::AutogradContext* /*context*/, const torch::Tensor& input) {
        return input.clone();
    }

    static torch::autograd::variable_list backward(torch::autograd::AutogradContext* /*context*/,
                                                   torch::autograd::variable_list gradients) {
        const torch::AutoGradMode with_gradients(true);
        inner(gradients.front());
        return gradients;
    }

    static inline std::function<void(const torch::Tensor& gradient)> inner;
};

}  // namespace

TEST_CASE_FIXTURE(Job, "a loop need not zero its gradients, and may") {
    check_loop(*this, [](const Iteration& iteration) { iteration.backward(iteration.number); });
    check_loop(*this, [](const Iteration& iteration) {
        iteration.optimizer.zero_grad();
        iteration.backward(iteration.number);
    });
}

TEST_CASE_FIXTURE(Job, "clipping after backward acts on the combined gradient") {
    for (const train::Strategy& strategy : {train::Strategy{}, {.bucket_bytes = 0}}) {
        const auto body = [](const Iteration& iteration) {
            iteration.backward(iteration.number);
            iteration.clip();
        };
        check_loop(*this, body, strategy);
    }
}

TEST_CASE_FIXTURE(Job, "a gradient that the program replaces, zeroes or drops is what the optimiser gets") {
    check_loop(*this, [](const Iteration& iteration) {
        iteration.backward(100);
        if (iteration.number % 2 == 0) iteration.optimizer.zero_grad();
        if (iteration.number % 3 == 0) drop_gradients(iteration.net);
        if (iteration.number != 2) iteration.backward(iteration.number);
        if (iteration.number == 1) iteration.net.trunk->weight.mutable_grad() = iteration.net.trunk->weight.grad() * 3;
        if (iteration.number == 4) iteration.net.trunk->bias.mutable_grad().reset();
    });
}

TEST_CASE_FIXTURE(Job, "a loop may clamp its weights between backward and the step") {
    check_loop(*this, [](const Iteration& iteration) {
        iteration.backward(iteration.number);
        const torch::NoGradGuard no_gradient;
        iteration.net.trunk->weight.clamp_(-0.2, 0.2);
        iteration.net.trunk->bias.data().clamp_(-0.2, 0.2);
    });
}

TEST_CASE_FIXTURE(Job, "a sampler's weight makes unequal and empty shares count as the whole batch does") {
    const train::SamplerOptions options{.samples = 7, .batch = 3};  // shares of 2 and 1, and last of 1 and 0
    const train::Sampler shared(world, options);
    const train::Sampler whole(world.subset({rank}), options);
    torch::manual_seed(1);
    const torch::Tensor data = torch::randn({7, 3}, torch::kFloat64);
    check_loop(*this, [&](const Iteration& iteration) {
        const train::Sampler& sampler = iteration.rank ? shared : whole;
        const std::vector<std::size_t> samples = sampler.indices(iteration.number);
        const torch::Tensor rows =
            data.index_select(0, torch::tensor(std::vector<std::int64_t>(samples.begin(), samples.end())));
        const torch::Tensor outputs = iteration.net.heads[0](iteration.net.trunk(rows).tanh());
        const torch::Tensor scores = iteration.net.trunk(rows);
        const torch::Tensor loss =
            torch::mse_loss(outputs, rows.sum(1, true)) + torch::nn::functional::cross_entropy(scores, rows.argmax(1));
        (loss * sampler.weight(iteration.number)).backward();
    });
}

TEST_CASE_FIXTURE(Job, "several backward passes before a step add up") {
    check_loop(*this, [](const Iteration& iteration) {
        iteration.backward(iteration.number, 0);
        iteration.clip();
        iteration.backward(iteration.number, 1);
        iteration.backward(iteration.number + 100, 1);
    });
}

TEST_CASE_FIXTURE(Job, "ranks may differ in their numbers of backward passes") {
    check_loop(*this, [](const Iteration& iteration) {
        for (int pass = 0; pass < 2; ++pass) {
            iteration.backward([&](int half) {
                const bool rests = half == iteration.number % 2 && pass >= iteration.number % 3;
                return rests ? torch::Tensor() : iteration.net.loss(iteration.number + 10 * pass, half);
            });
        }
        iteration.clip();
    });
}

TEST_CASE_FIXTURE(Job, "a parameter that no rank used is skipped, and one that some rank used is not") {
    check_loop(*this, [](const Iteration& iteration) {
        iteration.backward(
            [&](int half) { return iteration.net.loss(iteration.number, half, (iteration.number / (half + 1)) % 2); });
    });
}

TEST_CASE_FIXTURE(Job, "the last pass of an accumulation shows the whole gradient") {
    const auto body = [](const Iteration& iteration) {
        if (iteration.rank) iteration.optimizer.zero_grad();
        if (iteration.number != 2) iteration.backward(iteration.number, iteration.number % 2);
        if (iteration.number == 5) iteration.clip();
    };
    check_loop(*this, body, {.accumulation = 3});
}

TEST_CASE_FIXTURE(Job, "a rank that has joined gets the others' clipping and learning rate") {
    const auto body = [](const Iteration& iteration) {
        iteration.backward([&](int half) {
            return half == 1 && iteration.number >= 2 ? torch::Tensor() : iteration.net.loss(iteration.number, half);
        });
        iteration.clip();
        scale_rate(iteration.optimizer, 0.9);
    };
    check_loop(*this, body, {}, 2);
}

TEST_CASE_FIXTURE(Job, "gradients that the program assigns without a backward pass are combined") {
    check_loop(*this, [](const Iteration& iteration) {
        if (!iteration.rank) return iteration.backward(iteration.number);
        std::vector<torch::Tensor> used{iteration.net.trunk->weight, iteration.net.trunk->bias,
                                        iteration.net.heads[0]->weight, iteration.net.heads[0]->bias};
        const auto gradients = torch::autograd::grad({iteration.net.loss(iteration.number, *iteration.rank)}, used);
        for (std::size_t index = 0; index < used.size(); ++index) used[index].mutable_grad() = gradients[index];
    });
}

TEST_CASE_FIXTURE(Job, "a gradient that the program assigns before backward is combined, and one after it is refused") {
    const auto assign = [](TwoHeads& model, double value) {
        model.heads[1]->bias.mutable_grad() = torch::full_like(model.heads[1]->bias, value);
    };
    check_loop(*this, [&](const Iteration& iteration) {
        assign(iteration.net, iteration.rank ? *iteration.rank : 0.5);
        iteration.backward(iteration.number);
        iteration.clip();
    });

    TwoHeads net(0);
    const auto optimizer = adamw()(net);
    train::DataParallel trainer(world, net, *optimizer);
    runtime.run(trainer.start());
    net.loss(0, rank).backward();
    assign(net, rank);
    check_error(error_of([&] { net.loss(1, rank).backward(); }), Errc::invalid_argument, {"right.bias"});
    world.barrier().get();  // the first to throw fails the trainer's sets
    check_error(error_of([&] { runtime.run(trainer.step()); }), Errc::invalid_argument,
                {"right.bias", "assign it before backward()"});
}

TEST_CASE_FIXTURE(Job, "a backward pass within a backward pass may reach the same parameters") {
    check_loop(*this, [](const Iteration& iteration) {
        iteration.backward([&](int half) {
            Nested::inner = [&iteration, half](const torch::Tensor& gradient) {
                (iteration.net.loss(iteration.number + 50, half) * gradient).backward();
            };
            const torch::Tensor early = Nested::apply(iteration.net.trunk->bias.sum());
            return early + iteration.net.loss(iteration.number, half);
        });
        iteration.clip();
    });
}

TEST_CASE_FIXTURE(Job, "gradients travel while the backward pass still runs") {
    TwoHeads net(0);
    const auto optimizer = adamw()(net);
    train::DataParallel trainer(world, net, *optimizer, {.bucket_bytes = 0});
    runtime.run(trainer.start());
    const torch::Tensor last = net.heads[1]->bias;
    last.sum().backward();
    auto* const storage = last.grad().data_ptr<double>();
    runtime.run(trainer.step());

    bool has_arrived = false;
    Nested::inner = [&](const torch::Tensor& /*gradient*/) {
        has_arrived = comes_true([&] { return std::atomic_ref(*storage).load() == 1.5; });
    };
    const torch::Tensor early = Nested::apply(net.trunk->bias.sum());
    (early + last.sum() * (rank + 1)).backward();
    CHECK(has_arrived);
}

TEST_CASE_FIXTURE(Job, "a backward pass that fails half-way ends the run") {
    TwoHeads net(0);
    const auto optimizer = adamw()(net);
    train::DataParallel trainer(world, net, *optimizer);
    runtime.run(trainer.start());
    world.barrier().get();
    Nested::inner = [](const torch::Tensor& /*gradient*/) { throw std::runtime_error("out of memory"); };
    const torch::Tensor early = Nested::apply(net.trunk->bias.sum());
    CHECK_THROWS((early + net.loss(0, rank)).backward());
    check_error(error_of([&] { runtime.run(trainer.step()); }), Errc::invalid_argument, {"a backward() has thrown"});
}

TEST_CASE_FIXTURE(Job, "after each step all ranks have the batch-norm statistics of the first rank's data") {
    for (const train::Strategy& strategy : {train::Strategy{}, {.mode = train::Mode::local_sgd, .period = 1}}) {
        torch::nn::BatchNorm1d alone(3);
        torch::nn::BatchNorm1d net(3);
        torch::optim::SGD optimizer(net->parameters(), 0.1);
        train::DataParallel trainer(world, *net, optimizer, strategy);
        runtime.run(trainer.start());
        for (int step = 0; step < 3; ++step) {
            alone(TwoHeads::inputs(step, 0).to(torch::kFloat32));
            net(TwoHeads::inputs(step, rank).to(torch::kFloat32)).sum().backward();
            if (step == 1) net->running_mean.set_data(net->running_mean.clone());
            runtime.run(trainer.step());
            CHECK(distance(net->buffers(), alone->buffers()) == 0);
        }
    }
}

TEST_CASE_FIXTURE(Job, "a gradient outlives its trainer") {
    TwoHeads net(0);
    {
        const auto optimizer = adamw()(net);
        train::DataParallel trainer(world, net, *optimizer);
        runtime.run(trainer.start());
        (net.trunk->bias.sum() * (rank + 1)).backward();
    }
    CHECK(net.trunk->bias.grad().sum().item<double>() == 7.5);
}
