#pragma once

#include <tutti/torch.hpp>

#include <torch/nn.h>
#include <torch/optim/sgd.h>

// LibTorch's logging has macros of the same names as doctest's.
#undef CHECK
#undef CHECK_EQ
#undef CHECK_NE
#undef CHECK_GE
#undef CHECK_GT
#undef CHECK_LE
#undef CHECK_LT

#include "support/job.hpp"

namespace tutti::test {

inline double distance(const std::vector<torch::Tensor>& ones, const std::vector<torch::Tensor>& others) {
    const auto flat = [](std::vector<torch::Tensor> tensors) {
        for (torch::Tensor& tensor : tensors) tensor = tensor.flatten().to(torch::kFloat64);
        return torch::cat(tensors);
    };
    return (flat(ones) - flat(others)).abs().max().item<double>();
}

inline double distance(const torch::nn::Module& one, const torch::nn::Module& other) {
    return distance(one.parameters(), other.parameters());
}

}  // namespace tutti::test
