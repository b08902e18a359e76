// Trains a small convolutional net on Fashion-MNIST with LibTorch:
//
//     tutti run -n 2 torch_convnet [EPOCHS [DATA_FOLDER]]
#include <tutti/torch.hpp>
#include <tutti/train.hpp>
#include <tutti/tutti.hpp>

#include <ATen/Parallel.h>
#include <torch/nn.h>
#include <torch/optim/adam.h>

#include <charconv>
#include <cstdio>
#include <numeric>
#include <string_view>

#include "common/cores.hpp"
#include "common/dataset.hpp"

namespace {

namespace nn = torch::nn;

constexpr std::int64_t side = 28;
constexpr double first_rate = 4e-3;

nn::Sequential make_net() {
    return nn::Sequential(nn::Conv2d(nn::Conv2dOptions(1, 16, 4).stride(2).padding(1)), nn::BatchNorm2d(16), nn::ReLU(),
                          nn::Conv2d(nn::Conv2dOptions(16, 32, 3).stride(2).padding(1)), nn::BatchNorm2d(32),
                          nn::ReLU(), nn::Flatten(), nn::Linear(32 * 7 * 7, 128), nn::ReLU(),
                          nn::Linear(128, example::class_count));
}

struct Batch {
    torch::Tensor images;
    torch::Tensor labels;
};

Batch batch_of(const example::Dataset& dataset, std::span<const std::size_t> samples) {
    const example::Batch batch = example::make_batch(dataset, samples);
    return {torch::tensor(batch.inputs).view({std::ssize(samples), 1, side, side}), torch::tensor(batch.labels)};
}

/// Each rank tries its share of the test images.
tutti::Task<double> accuracy_of(nn::Sequential net, const example::Dataset& test, tutti::ProcessSet world) {
    const tutti::Share share = world.share_of(test.size());
    std::vector<std::size_t> samples(share.count);
    std::iota(samples.begin(), samples.end(), share.offset);
    const Batch batch = batch_of(test, samples);
    net->eval();
    const torch::Tensor correct = net->forward(batch.images).argmax(1).eq(batch.labels).sum();
    net->train();
    co_await world.allreduce(correct);
    co_return correct.item<double>() / static_cast<double>(test.size());
}

tutti::Task<> train(tutti::ProcessSet world, int epochs, const char* folder) {
    const std::vector<example::Cores> cores = co_await world.allgather_value(example::cores_of_this_process());
    at::set_num_threads(example::fair_thread_count(cores, world.rank()));
    const example::Data data = example::read_data(folder);
    const tutti::train::Sampler sampler(world, {.samples = data.training.size(), .batch = 128});
    const std::int64_t steps = epochs * sampler.batches_per_epoch();

    torch::manual_seed(0);
    nn::Sequential net = make_net();
    torch::optim::Adam optimizer(net->parameters(), first_rate);
    tutti::train::DataParallel trainer(world, *net, optimizer);
    co_await trainer.start();

    for (std::int64_t step = 0; step < steps; ++step) {
        const double rate = first_rate * static_cast<double>(steps - step) / static_cast<double>(steps);
        optimizer.param_groups().front().options().set_lr(rate);
        const Batch batch = batch_of(data.training, sampler.indices(step));
        const torch::Tensor loss = nn::functional::cross_entropy(net->forward(batch.images), batch.labels);
        (loss * sampler.weight(step)).backward();  // the ranks' shares may differ in size
        co_await trainer.step();

        if ((step + 1) % sampler.batches_per_epoch() != 0) continue;
        const double accuracy = co_await accuracy_of(net, data.test, world);
        if (world.rank() == 0) std::printf("step %ld: test accuracy %.4f\n", step + 1, accuracy);
    }
}

}  // namespace

int main(int count, char** arguments) {
    const std::string_view text = count > 1 ? arguments[1] : "2";
    int epochs = 0;
    if (count > 3 || std::from_chars(text.begin(), text.end(), epochs).ptr != text.end() || epochs < 1) {
        std::fputs("Usage: tutti run -n 2 torch_convnet [EPOCHS [DATA_FOLDER]]\n", stderr);
        return 2;
    }
    return tutti::run(train, epochs, count > 2 ? arguments[2] : "/usr/share/datasets/fashion-mnist");
}
