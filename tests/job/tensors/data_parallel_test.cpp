#include "job/tensors/torch_job.hpp"

using namespace tutti;
using namespace tutti::test;
using train::DataParallel;

namespace {

namespace nn = torch::nn;

/// Has a weight in `channels_last`, a sparse gradient, a layer that is used twice, a tied weight and a frozen one.
struct Net : nn::Module {
    explicit Net(std::uint64_t seed) {
        torch::manual_seed(seed);
        convolution = register_module("convolution", nn::Conv2d(2, 3, 3));
        convolution->weight.set_data(convolution->weight.contiguous(torch::MemoryFormat::ChannelsLast));
        table = register_module("table", nn::Embedding(nn::EmbeddingOptions(4, 12).sparse(true)));
        hidden = register_module("hidden", nn::Linear(12, 12));
        head = register_module("head", nn::Linear(12, 4));
        register_parameter("tied", hidden->weight);
        head->bias.requires_grad_(false);
        to(torch::kFloat64);
    }

    torch::Tensor loss(const torch::Tensor& images, const torch::Tensor& labels) {
        const torch::Tensor features = convolution(images).flatten(1) + table(labels);
        return nn::functional::cross_entropy(head(hidden(hidden(features).tanh()).tanh()), labels);
    }

    std::vector<torch::Tensor> trainable() const {
        return {convolution->weight, convolution->bias, table->weight, hidden->weight, hidden->bias, head->weight};
    }

    nn::Conv2d convolution{nullptr};
    nn::Embedding table{nullptr};
    nn::Linear hidden{nullptr};
    nn::Linear head{nullptr};
};

/// Part `part` of `parts` of a batch that depends on `step` alone.
torch::Tensor loss_of(Net& net, int step, int part = 0, int parts = 1) {
    torch::manual_seed(100 + step);
    const torch::Tensor images = torch::randn({8, 2, 4, 4}, torch::kFloat64);
    const torch::Tensor labels = torch::randint(4, {8}, torch::kInt64);
    return net.loss(images.chunk(parts)[part], labels.chunk(parts)[part]);
}

torch::optim::SGD optimizer_for(const Net& net) {
    return torch::optim::SGD(net.trainable(), torch::optim::SGDOptions(0.1).momentum(0.9));
}

constexpr int steps = 10;

/// Plain LibTorch, on whole batches.
void train_alone(Net& net) {
    torch::optim::SGD optimizer = optimizer_for(net);
    for (int step = 0; step < steps; ++step) {
        for (torch::Tensor& parameter : net.trainable()) parameter.mutable_grad().reset();
        loss_of(net, step).backward();
        net.table->weight.mutable_grad() = net.table->weight.grad().to_dense();
        optimizer.step();
    }
}

}  // namespace

TEST_CASE_FIXTURE(Job, "two ranks match one") {
    Net alone(0);
    train_alone(alone);
    CHECK(distance(alone, Net(0)) > 0.1);

    for (const train::Strategy& strategy : {train::Strategy{}, {.bucket_bytes = 0}, {.accumulation = 2}}) {
        Net net(rank);
        torch::optim::SGD optimizer = optimizer_for(net);
        DataParallel trainer(world, net, optimizer, strategy);
        runtime.run(trainer.start());
        const int passes = strategy.accumulation;
        for (int pass = 0; pass < steps * passes; ++pass) {
            optimizer.zero_grad();
            (loss_of(net, pass / passes, rank * passes + pass % passes, size * passes) / passes).backward();
            runtime.run(trainer.step());
        }
        CHECK(trainer.steps() == steps);
        CHECK(distance(net, alone) < 1e-12);
    }
}

TEST_CASE_FIXTURE(Job, "a rank that runs out of data shadows the others, and all end with the same buffers") {
    torch::manual_seed(rank);
    nn::Sequential net(nn::Linear(3, 3), nn::BatchNorm1d(3));
    torch::optim::SGD optimizer(net->parameters(), 0.1);
    DataParallel trainer(world, *net, optimizer);
    runtime.run(trainer.start());
    for (int step = 0; step < 2 + rank; ++step) {
        net->forward(torch::randn({4, 3})).pow(3).sum().backward();
        runtime.run(trainer.step());
    }
    runtime.run(trainer.join());
    const auto are_alike = [&](const std::vector<torch::Tensor>& tensors) {
        return std::ranges::all_of(tensors, [&](const torch::Tensor& own) {
            const torch::Tensor first = own.detach().clone();
            world.broadcast(first).get();
            return world.all(first.equal(own)).get();
        });
    };
    CHECK(trainer.steps() == 3);
    CHECK(are_alike(net->parameters()));
    CHECK(are_alike(net->buffers()));
    net->forward(torch::randn({4, 3}));
    CHECK(!are_alike(net->buffers()));
    runtime.run(trainer.broadcast_buffers());
    CHECK(are_alike(net->buffers()));
}

TEST_CASE_FIXTURE(Job, "a checkpoint restores the module") {
    const std::filesystem::path folder = cue_file(-1);
    Net saved(0);
    Net loaded(1);
    DataParallel saving(world, saved, [](std::int64_t /*step*/) {});
    DataParallel loading(world, loaded, [](std::int64_t /*step*/) {});
    runtime.run(saving.start());
    runtime.run(loading.start());
    runtime.run(saving.save(folder));
    CHECK(distance(saved, loaded) > 0);
    CHECK(runtime.run(loading.load(folder)));
    CHECK(distance(saved, loaded) == 0);
    world.barrier().get();
    if (rank == 0) std::filesystem::remove_all(folder);
}

TEST_CASE_FIXTURE(Job, "misuse is thrown out of backward, and the hooks go with the trainer") {
    Net net(0);
    {
        torch::optim::SGD optimizer = optimizer_for(net);
        DataParallel trainer(world, net, optimizer);
        const auto backward = [&] { loss_of(net, 0).backward(); };
        check_error(error_of(backward), Errc::invalid_argument, {"before start()"});
        runtime.run(trainer.start());
        backward();
        runtime.run(trainer.step());
        net.head->weight.set_data(net.head->weight.detach().clone());
        check_error(error_of(backward), Errc::invalid_argument, {"other memory", "head.weight"});
    }
    loss_of(net, 0).backward();
    CHECK(net.hidden->weight.grad().defined());
}

TEST_CASE_FIXTURE(Job, "a parameter that the trainer would overlook is refused") {
    static_assert(!std::is_constructible_v<train::Trainer, DataParallel>);
    static_assert(!std::is_assignable_v<train::Trainer&, DataParallel>);
    Net net(0);
    torch::optim::SGD foreign = optimizer_for(Net(1));
    check_error(error_of([&] { const DataParallel trainer(world, net, foreign); }), Errc::invalid_argument,
                {"not the module's"});

    torch::optim::SGD optimizer = optimizer_for(net);
    const std::unique_ptr<train::Trainer> trainer = std::make_unique<DataParallel>(world, net, optimizer);
    runtime.run(trainer->start());
    net.head->bias.requires_grad_(true);
    loss_of(net, 0).backward();
    check_error(error_of([&] { runtime.run(trainer->step()); }), Errc::invalid_argument,
                {"requires_grad", "head.bias"});
}

TEST_CASE_FIXTURE(Job, "weights that lie differently are not taken for the same") {
    nn::Conv2d net(3, 3, 3);
    if (rank == 0) net->weight.set_data(net->weight.contiguous(torch::MemoryFormat::ChannelsLast));
    DataParallel trainer(world, *net, [](std::int64_t /*step*/) {});
    check_error(error_of([&] { runtime.run(trainer.start()); }), Errc::mismatch, {"weight.permute(0,2,3,1)"});
}
