#pragma once

#include <tutti/detail/torch_layout.hpp>

#include <vector>

namespace tutti::train::detail {

/// Finds out which of some parameters change between two moments. It compares checksums, because an optimiser that
/// writes through `data()`, as SGD does, leaves autograd's version counter alone. A change goes unnoticed once in
/// 65,536 times, and is then found in the next step.
class ParameterWatch {
public:
    void add(const NamedTensor& parameter) { parameters_.push_back(parameter); }

    /// Does nothing if the watch has begun.
    void begin() {
        if (!checksums_.empty()) return;
        for (const NamedTensor& parameter : parameters_) checksums_.push_back(checksum_of(parameter.tensor));
    }

    /// Returns the parameters that have changed since `begin`.
    std::vector<NamedTensor> end() {
        std::vector<NamedTensor> changed;
        for (std::size_t index = 0; index < checksums_.size(); ++index) {
            if (!checksums_[index].equal(checksum_of(parameters_[index].tensor))) changed.push_back(parameters_[index]);
        }
        checksums_.clear();
        return changed;
    }

private:
    /// A trainer's parameters have no gaps, in whatever order their axes lie.
    static torch::Tensor checksum_of(const torch::Tensor& parameter) {
        return parameter.detach().as_strided({parameter.numel()}, {1}).view(torch::kInt16).sum(torch::kInt16);
    }

    std::vector<NamedTensor> parameters_;
    std::vector<torch::Tensor> checksums_;
};

}  // namespace tutti::train::detail
