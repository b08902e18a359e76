// A small model, and the optimisers with which the tests compare `DataParallel` to plain LibTorch.
#pragma once

#include "job/tensors/torch_job.hpp"

namespace tutti::test {

struct TwoHeads : torch::nn::Module {
    explicit TwoHeads(std::uint64_t seed) {
        torch::manual_seed(seed);
        trunk = register_module("trunk", torch::nn::Linear(3, 5));
        heads = {register_module("left", torch::nn::Linear(5, 1)), register_module("right", torch::nn::Linear(5, 1))};
        to(torch::kFloat64);
    }

    /// Of the batch with this number, of which each of two ranks has a `half`.
    static torch::Tensor inputs(std::int64_t batch, int half) {
        torch::manual_seed(1000 + 2 * batch + half);
        return torch::randn({4, 3}, torch::kFloat64);
    }

    torch::Tensor loss(std::int64_t batch, int half, std::size_t head = 0) {
        const torch::Tensor rows = inputs(batch, half);
        return torch::mse_loss(heads[head](trunk(rows).tanh()), rows.sum(1, true));
    }

    torch::nn::Linear trunk{nullptr};
    std::vector<torch::nn::Linear> heads;
};

using OptimizerMaker = std::function<std::unique_ptr<torch::optim::Optimizer>(const torch::nn::Module&)>;

template <class Optimizer, class Options>
OptimizerMaker maker_of(const Options& options) {
    return [options](const torch::nn::Module& net) { return std::make_unique<Optimizer>(net.parameters(), options); };
}

/// Without momentum, the dampening must have no effect.
inline OptimizerMaker plain_sgd() {
    return maker_of<torch::optim::SGD>(torch::optim::SGDOptions(0.05).dampening(0.5).weight_decay(0.1));
}

/// With dampening, a momentum of zeros is not the same as none.
inline OptimizerMaker sgd_with_momentum() {
    return maker_of<torch::optim::SGD>(torch::optim::SGDOptions(0.05).momentum(0.9).dampening(0.1).weight_decay(0.1));
}

inline OptimizerMaker adamw() {
    return maker_of<torch::optim::AdamW>(torch::optim::AdamWOptions(0.05).weight_decay(0.1));
}

/// What `zero_grad` does from release 2.0 of LibTorch on.
inline void drop_gradients(const torch::nn::Module& net) {
    for (torch::Tensor& parameter : net.parameters()) parameter.mutable_grad().reset();
}

inline void scale_rate(torch::optim::Optimizer& optimizer, double factor) {
    torch::optim::OptimizerOptions& options = optimizer.param_groups().front().options();
    options.set_lr(options.get_lr() * factor);
}

}  // namespace tutti::test
