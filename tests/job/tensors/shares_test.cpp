#include <tutti/train/elastic.hpp>

#include <torch/optim/adagrad.h>
#include <torch/serialize.h>

#include <sstream>

#include "job/tensors/two_heads.hpp"

using namespace tutti;
using namespace tutti::test;
using train::DataParallel;
using train::Sharding;

namespace {

/// Has parameters that two ranks divide, one of them in `channels_last`, and a layer that only odd batches use. It
/// computes in `float`, whatever the parameters' type.
struct WideNet : torch::nn::Module {
    explicit WideNet(torch::ScalarType type, std::uint64_t seed = 1) {
        torch::manual_seed(seed);
        filters = register_parameter(
            "filters", (torch::randn({10, 3, 3, 3}) / 5).to(type).contiguous(torch::MemoryFormat::ChannelsLast));
        head = register_parameter("head", (torch::randn({40, 5}) / 6).to(type));
        bias = register_parameter("bias", torch::zeros({5}, type));
    }

    torch::Tensor loss(std::int64_t batch, int half) const {
        torch::manual_seed(1000 + 2 * batch + half);
        const torch::Tensor images = torch::randn({4, 3, 4, 4});
        const torch::Tensor features = torch::conv2d(images, filters.to(torch::kFloat32)).flatten(1).tanh();
        const torch::Tensor outputs = features.matmul(head.to(torch::kFloat32));
        return (batch % 2 == 1 ? outputs + bias : outputs).sub(1).square().mean();
    }

    torch::Tensor filters;
    torch::Tensor head;
    torch::Tensor bias;
};

struct ShareRun {
    ShareRun(Job& owner, torch::ScalarType type, const OptimizerMaker& make, const train::Strategy& strategy)
        : job(owner), net(type, 1 + job.rank), optimizer(make(net)), trainer(job.world, net, *optimizer, strategy) {
        job.runtime.run(trainer.start());
    }

    void train(std::int64_t first, std::int64_t end) {
        for (std::int64_t batch = first; batch < end; ++batch) {
            optimizer->zero_grad();
            (net.loss(batch, job.rank) * trainer.loss_scale()).backward();
            job.runtime.run(trainer.step());
        }
    }

    Job& job;
    WideNet net;
    std::unique_ptr<torch::optim::Optimizer> optimizer;
    DataParallel trainer;
};

/// Plain LibTorch, with master weights in float64 and two passes for each step.
std::vector<torch::Tensor> with_own_masters(torch::ScalarType type, const OptimizerMaker& make, std::int64_t passes) {
    WideNet masters(type);
    const WideNet net(type);
    masters.to(torch::kFloat64);
    const auto optimizer = make(masters);
    for (std::int64_t batch = 0; batch < passes; ++batch) {
        for (const int half : {0, 1}) {
            drop_gradients(net);
            net.loss(batch, half).backward();
            for (std::size_t index = 0; index < net.parameters().size(); ++index) {
                const torch::Tensor part = net.parameters()[index].grad();
                torch::Tensor& sum = masters.parameters()[index].mutable_grad();
                if (part.defined()) sum = part.to(torch::kFloat64) / 2 + (sum.defined() ? sum : torch::zeros({}));
            }
        }
        if (batch % 2 == 0) continue;
        optimizer->step();
        drop_gradients(masters);
        for (std::size_t index = 0; index < net.parameters().size(); ++index)
            net.parameters()[index].data().copy_(masters.parameters()[index].data());
    }
    return net.parameters();
}

}  // namespace

TEST_CASE("sharded and mixed-precision training follow LibTorch with master weights of its own") {
    Job job;
    const OptimizerMaker adagrad = maker_of<torch::optim::Adagrad>(torch::optim::AdagradOptions(0.05));
    for (const OptimizerMaker& make : {sgd_with_momentum(), adamw(), adagrad}) {
        for (const auto& [type, last_bit] : {std::pair(torch::kFloat32, 1e-4), {torch::kBFloat16, 0x1p-8}}) {
            const std::vector<torch::Tensor> expected = with_own_masters(type, make, 6);
            for (const Sharding stage : {Sharding::none, Sharding::optimizer, Sharding::gradients}) {
                ShareRun run(job, type, make, {.accumulation = 2, .sharding = stage, .mixed_precision = true});
                run.train(0, 6);
                CHECK(distance(run.net.parameters(), expected) <= last_bit);
            }
        }
    }
}

TEST_CASE("a sharded module has the bits of an unsharded one, also when it resumes the other's checkpoint") {
    Job job({.reproducible = true});
    const auto folder = std::filesystem::temp_directory_path() / ("tutti-shares-" + std::to_string(::getppid()));
    for (const torch::ScalarType type : {torch::kFloat32, torch::kFloat16}) {
        train::Strategy strategy{.mixed_precision = type == torch::kFloat16, .loss_scale_period = 2};
        ShareRun unbroken(job, type, adamw(), strategy);
        unbroken.train(0, 9);
        unbroken.train(9, job.rank == 0 ? 11 : 9);
        job.runtime.run(unbroken.trainer.join());
        for (std::int64_t first = 0;
             const Sharding stage : {Sharding::gradients, Sharding::none, Sharding::optimizer}) {
            strategy.sharding = stage;
            ShareRun run(job, type, adamw(), strategy);
            if (first > 0) job.runtime.run(run.trainer.load(folder));
            run.train(first, first + 3);
            job.runtime.run(run.trainer.save(folder, {.overwrite = true}));
            first += 3;
            if (first < 9) continue;
            run.train(9, job.rank == 0 ? 11 : 9);
            job.runtime.run(run.trainer.join());
            CHECK(distance(run.net, unbroken.net) == 0);
        }
    }
    job.world.barrier().get();
    if (job.rank == 0) std::filesystem::remove_all(folder);
}

TEST_CASE("the optimiser keeps state for this member's share alone") {
    Job job;
    ShareRun run(job, torch::kBFloat16, adamw(), {.sharding = Sharding::optimizer, .mixed_precision = true});
    run.train(0, 2);
    std::int64_t elements = 0;
    for (const auto& [key, state] : run.optimizer->state()) {
        const torch::Tensor& mean = static_cast<torch::optim::AdamWParamState&>(*state).exp_avg();
        CHECK(mean.element_size() == 4);
        elements += mean.numel();
    }
    CHECK(elements == (job.rank == 0 ? 3 * 64 + 2 * 64 : 78 + 72 + 5));
}

TEST_CASE("clipping grad() in the loop is refused, since it would do nothing") {
    Job job;
    ShareRun run(job, torch::kFloat32, adamw(), {.sharding = Sharding::gradients});
    job.world.barrier().get();
    run.net.loss(0, job.rank).backward();
    torch::nn::utils::clip_grad_norm_(run.net.parameters(), 1);
    check_error(error_of([&] { job.runtime.run(run.trainer.step()); }), Errc::invalid_argument, {"`clip_norm`"});
}

TEST_CASE("sharded state from an earlier trainer or from torch::load is refused") {
    Job job;
    ShareRun run(job, torch::kFloat32, adamw(), {.sharding = Sharding::optimizer});
    run.train(0, 1);
    SUBCASE("an earlier trainer") {
        const auto make_and_step = [&](WideNet& net, torch::optim::Optimizer& optimizer) {
            DataParallel trainer(job.world, net, optimizer, {.sharding = Sharding::optimizer});
            job.runtime.run(trainer.start());
            net.loss(0, job.rank).backward();
            job.runtime.run(trainer.step());
        };
        WideNet net(torch::kFloat32);
        const auto optimizer = adamw()(net);
        make_and_step(net, *optimizer);
        CHECK_THROWS_WITH(make_and_step(net, *optimizer), doctest::Contains("earlier trainer"));
    }
    SUBCASE("an earlier trainer, where this one saves or has nothing to restore") {
        WideNet net(torch::kFloat32);
        const auto optimizer = adamw()(net);
        {
            DataParallel earlier(job.world, net, *optimizer, {.sharding = Sharding::optimizer});
            job.runtime.run(earlier.start());
            net.loss(0, job.rank).backward();
            job.runtime.run(earlier.step());
        }
        DataParallel trainer(job.world, net, *optimizer, {.sharding = Sharding::optimizer});
        job.runtime.run(trainer.start());
        SUBCASE("save") {
            CHECK_THROWS_WITH(job.runtime.run(trainer.save("/dev/null/folder")), doctest::Contains("earlier trainer"));
        }
        SUBCASE("restore") {
            const auto body = [&](train::Elastic& elastic) { return elastic.restore(trainer); };
            CHECK_THROWS_WITH(job.runtime.run(train::run_elastic(job.world, body)),
                              doctest::Contains("earlier trainer"));
        }
    }
    SUBCASE("torch::load") {
        std::stringstream saved;
        torch::save(*run.optimizer, saved);
        torch::load(*run.optimizer, saved);
        CHECK_THROWS_WITH(run.train(1, 2), doctest::Contains("torch::load"));
    }
}
