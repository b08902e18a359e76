// A small GPT: a transformer that predicts each byte of a text from those before it.
#pragma once

#include <ATen/core/ivalue.h>  // Clang cannot compile LibTorch 1.13 unless this comes first
#include <torch/nn.h>

#include <cmath>
#include <cstdint>
#include <vector>

namespace example {

inline constexpr std::int64_t head_width = 32;
inline constexpr std::int64_t vocabulary = 256;

/// A linear layer without a bias. The weights may have 16 bits, but it computes in `float`, as most CPUs must.
struct Dense {
    Dense(torch::nn::Module& owner, const std::string& name, std::int64_t inputs, std::int64_t outputs, double gain = 1)
        : weights(owner.register_parameter(name, torch::randn({inputs, outputs}) * gain / std::sqrt(inputs))) {}

    torch::Tensor operator()(const torch::Tensor& input) const { return input.matmul(weights.to(torch::kFloat32)); }

    torch::Tensor weights;
};

inline torch::Tensor normalized(const torch::Tensor& input) { return torch::layer_norm(input, {input.size(-1)}); }

struct Block : torch::nn::Module {
    explicit Block(std::int64_t width)
        : attention_in(*this, "attention_in", width, 3 * width),
          attention_out(*this, "attention_out", width, width, 0.2),
          expand(*this, "expand", width, 4 * width),
          contract(*this, "contract", 4 * width, width, 0.2) {}

    /// `input` is [sequence, position, feature].
    torch::Tensor forward(const torch::Tensor& input) const {
        const std::int64_t length = input.size(1);
        const std::vector<torch::Tensor> parts =  // queries, keys and values, as [sequence, head, position, feature]
            attention_in(normalized(input))
                .view({input.size(0), length, 3, -1, head_width})
                .permute({2, 0, 3, 1, 4})
                .unbind();
        const torch::Tensor future = torch::full({length, length}, -INFINITY).triu(1);
        const torch::Tensor scores = (parts[0] / std::sqrt(head_width)).matmul(parts[1].transpose(2, 3)) + future;
        const torch::Tensor attended =
            input + attention_out(scores.softmax(-1).matmul(parts[2]).transpose(1, 2).flatten(2));
        return attended + contract(expand(normalized(attended)).relu());
    }

    Dense attention_in;
    Dense attention_out;
    Dense expand;
    Dense contract;
};

struct Gpt : torch::nn::Module {
    Gpt(std::int64_t context, std::int64_t layers, std::int64_t width)
        : tokens(register_parameter("tokens", torch::randn({vocabulary, width}) * 0.2)),
          positions(register_parameter("positions", torch::randn({context, width}) * 0.2)),
          blocks(add_blocks(layers, width)),
          head(*register_module("head", std::make_shared<Module>()), "weights", width, vocabulary, 0.2) {}

    std::vector<std::shared_ptr<Block>> add_blocks(std::int64_t layers, std::int64_t width) {
        std::vector<std::shared_ptr<Block>> added;
        for (std::int64_t layer = 0; layer < layers; ++layer)
            added.push_back(register_module("block" + std::to_string(layer), std::make_shared<Block>(width)));
        return added;
    }

    /// Gives the logits of the next token at each position of each sequence.
    torch::Tensor forward(const torch::Tensor& sequences) const {
        torch::Tensor features =
            torch::embedding(tokens.to(torch::kFloat32), sequences) + positions.narrow(0, 0, sequences.size(1));
        for (const auto& block : blocks) features = block->forward(features);
        return head(normalized(features));
    }

    /// The sum over all tokens of the sequences but their first.
    torch::Tensor loss(const torch::Tensor& sequences) const {
        const torch::Tensor logits = forward(sequences.slice(1, 0, -1)).flatten(0, 1);
        return torch::nll_loss(logits.log_softmax(1), sequences.slice(1, 1).flatten(), {}, at::Reduction::Sum);
    }

    torch::Tensor tokens;
    torch::Tensor positions;
    std::vector<std::shared_ptr<Block>> blocks;
    Dense head;
};

}  // namespace example
