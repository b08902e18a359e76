#pragma once

#include <tutti/detail/adapter.hpp>
#include <tutti/detail/torch_layout.hpp>

#include <torch/utils.h>

#include <cstdint>
#include <optional>
#include <string>
#include <utility>

namespace tutti::train::detail {

/// A parameter that the module trains, and this member's share of it as a tensor. The share is flat if it is sharded,
/// and `float` if it has master weights.
class TrainedTensor : public NamedTensor {
public:
    TrainedTensor(NamedTensor named, Parameter registered)
        : NamedTensor(std::move(named)), parameter(registered), share(view_of(registered.share().weights)) {}

    /// Views a buffer that is like the share's weights.
    torch::Tensor view_of(const Buffer& buffer) const {
        const bool is_master = buffer.type() != parameter.value().type();
        const torch::TensorOptions options = tensor.options().dtype(is_master ? torch::kFloat32 : tensor.scalar_type());
        const bool is_flat = TrainerAccess::is_sharded(parameter);
        if (buffer.count() == 0) return is_flat ? torch::empty({0}, options) : torch::empty_like(tensor, options);
        if (is_flat) return torch::from_blob(buffer.data(), {static_cast<std::int64_t>(buffer.count())}, options);
        return torch::from_blob(buffer.data(), tensor.sizes(), tensor.strides(), options);
    }

    /// The share of an optimiser's `state`, or nothing if that is a share already. Whose, nobody can tell.
    std::optional<torch::Tensor> share_of(const torch::Tensor& state) const {
        if (state.sizes() != tensor.sizes()) return std::nullopt;
        if (!TrainerAccess::is_sharded(parameter)) return state.to(share.scalar_type());
        const auto offset = static_cast<std::int64_t>(parameter.share().offset);
        const torch::Tensor whole = torch::empty_like(tensor.detach(), share.options()).copy_(state);
        return whole.as_strided({share.numel()}, {1}, offset).clone();
    }

    Parameter parameter;
    torch::Tensor share;
};

}  // namespace tutti::train::detail
