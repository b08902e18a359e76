// LibTorch's tensors as buffers, and data-parallel training of a module. The program links LibTorch; tutti does not.
//
// Any operation takes a `torch::Tensor` that is not a temporary: `co_await set.allreduce(tensor)`. Its first extent
// counts its rows. One on a GPU is on LibTorch's current stream. One that is not dense and contiguous fails the
// operation with `Errc::invalid_argument`. Autograd knows nothing of operations.
#pragma once

#include <tutti/detail/torch_tensor.hpp>
#include <tutti/error.hpp>
#include <tutti/train/trainer.hpp>

#include <torch/csrc/autograd/function.h>
#include <torch/nn/module.h>
#include <torch/optim/optimizer.h>

#include <algorithm>
#include <cstdint>
#include <memory>
#include <numeric>
#include <string>
#include <unordered_set>
#include <utility>
#include <vector>

namespace tutti::train {

namespace detail {

/// The same memory with its axes in the order in which it lies, so that a tensor in `channels_last` is contiguous. The
/// name says so, lest another member or a checkpoint take it for one that lies otherwise.
inline std::pair<std::string, torch::Tensor> in_memory_order(std::string name, const torch::Tensor& tensor) {
    if (tensor.layout() != torch::kStrided || tensor.is_contiguous()) return {std::move(name), tensor.detach()};
    std::vector<std::int64_t> axes(static_cast<std::size_t>(tensor.dim()));
    std::iota(axes.begin(), axes.end(), 0);
    std::ranges::sort(axes, {}, [&](std::int64_t axis) { return std::pair(-tensor.stride(axis), axis); });
    name += ".permute(";
    for (const std::int64_t axis : axes) name += std::to_string(axis) + ",";
    name.back() = ')';
    return {std::move(name), tensor.detach().permute(axes)};
}

/// Moves a parameter's gradient to the trainer as soon as autograd has it.
class TorchParameter {
public:
    TorchParameter(Trainer& trainer, Parameter handle, torch::Tensor value)
        : trainer_(trainer),
          handle_(handle),
          value_(std::move(value)),
          accumulator_(torch::autograd::impl::grad_accumulator(value_)),
          hook_(accumulator_->add_post_hook(std::make_unique<Hook>(*this))) {
        hide_gradient();
    }
    TorchParameter(const TorchParameter&) = delete;
    ~TorchParameter() { accumulator_->del_post_hook(hook_); }

    void show_gradient() { value_.mutable_grad() = storage(); }
    void hide_gradient() { value_.mutable_grad().reset(); }

private:
    struct Hook final : torch::autograd::FunctionPostHook {
        using Tensors = torch::autograd::variable_list;

        explicit Hook(TorchParameter& target) : parameter(target) {}

        Tensors operator()(const Tensors& outputs, const Tensors& /*inputs*/) override {
            parameter.report();
            return outputs;
        }

        TorchParameter& parameter;
    };

    torch::Tensor storage() const {
        if (value_.data_ptr() != handle_.value().data())
            refuse("has other memory than at first; move or load the module before making the DataParallel");
        return torch::from_blob(handle_.gradient().data(), value_.sizes(), value_.strides(), value_.options());
    }

    void report() {
        torch::Tensor gradient = std::exchange(value_.mutable_grad(), {});
        if (!gradient.defined()) return;
        if (handle_.is_reported())
            refuse("got a second gradient; await step() after each backward(), also under Strategy::accumulation");
        const torch::NoGradGuard no_gradient;
        if (gradient.is_sparse()) gradient = gradient.to_dense();
        if (handle_.holds_gradient()) {
            storage().add_(gradient);
        } else {
            storage().copy_(gradient);
        }
        trainer_.ready(handle_);
    }

    [[noreturn]] void refuse(const char* problem) const {
        throw Error(Errc::invalid_argument, "parameter \"" + handle_.name() + "\" " + problem);
    }

    Trainer& trainer_;
    Parameter handle_;
    torch::Tensor value_;
    decltype(torch::autograd::impl::grad_accumulator(value_)) accumulator_;  // autograd keeps it only within a graph
    std::uintptr_t hook_;
};

}  // namespace detail

/// A `Trainer` that has a module's parameters, and is told of their gradients while `backward()` runs:
///
///     DataParallel trainer(world, *net, optimizer);
///     co_await trainer.start();
///     for (const Batch& batch : batches) {
///         loss_of(net->forward(batch.images), batch.labels).backward();
///         co_await trainer.step();
///     }
///     co_await trainer.join();
///
/// `step` calls the optimiser, and nothing needs zeroing: a parameter has a `grad()` only during the update. The
/// module's buffers and frozen parameters are state, which `start` copies from the first member and `save` keeps. The
/// module must be on its device by now, with its final types and `requires_grad`.
class DataParallel : public Trainer {
public:
    /// `optimizer` outlives it, and has only parameters of `module`.
    DataParallel(const ProcessSet& set, const torch::nn::Module& module, torch::optim::Optimizer& optimizer,
                 const Strategy& strategy = {})
        : DataParallel(set, module, [&optimizer](std::int64_t /*step*/) { optimizer.step(); }, strategy) {
        std::unordered_set<const void*> known;
        for (const Kept& kept : kept_) known.insert(kept.parameter.unsafeGetTensorImpl());
        for (const auto& group : optimizer.param_groups()) {
            for (const torch::Tensor& parameter : group.params()) {
                if (!known.contains(parameter.unsafeGetTensorImpl()))
                    throw Error(Errc::invalid_argument, "the optimiser has a parameter that is not the module's");
            }
        }
    }

    /// For several optimisers, or a schedule of learning rates.
    DataParallel(const ProcessSet& set, const torch::nn::Module& module, Update update, const Strategy& strategy = {})
        : Trainer(set, strategy,
                  update ? Update([this, update](std::int64_t step) { apply(update, step); }) : Update()),
          buffer_set_(set.duplicate()) {
        std::unordered_set<const void*> known;  // tied weights have several names
        for (const auto& item : module.named_parameters()) {
            if (!known.insert(item.value().unsafeGetTensorImpl()).second) continue;
            const auto [name, memory] = detail::in_memory_order(item.key(), item.value());
            kept_.push_back({item.key(), item.value(), memory, item.value().requires_grad()});
            if (kept_.back().is_trained) {
                parameters_.push_back(std::make_unique<detail::TorchParameter>(*this, add(name, memory), item.value()));
            } else {
                add_state(name, memory);
            }
        }
        for (const auto& item : module.named_buffers()) {
            if (!known.insert(item.value().unsafeGetTensorImpl()).second) continue;
            const auto [name, memory] = detail::in_memory_order(item.key(), item.value());
            add_state(name, buffers_.emplace_back(memory));
        }
    }

    template <tutti::detail::StartsWork<std::int64_t> Coroutine>
    DataParallel(const ProcessSet& set, const torch::nn::Module& module, Coroutine an_update_cannot_await,
                 const Strategy& strategy = {}) = delete;

    DataParallel(const DataParallel&) = delete;
    DataParallel& operator=(const DataParallel&) = delete;

    /// Gives all members the first's buffers, such as the running means of a batch norm, in which they differ after
    /// training. All members call it, so where some may have joined, after `join`.
    Task<> broadcast_buffers() {
        std::vector<Future<>> copies;
        copies.reserve(buffers_.size());
        for (const torch::Tensor& buffer : buffers_) copies.push_back(buffer_set_.broadcast(buffer));
        co_await when_all(copies);
    }

private:
    struct Kept {
        std::string name;
        torch::Tensor parameter;
        torch::Tensor memory;  // whatever becomes of the module
        bool is_trained;
    };

    void apply(const Update& update, std::int64_t step) {
        for (const Kept& kept : kept_) {
            if (kept.parameter.requires_grad() == kept.is_trained) continue;
            throw Error(Errc::invalid_argument,
                        "requires_grad of parameter \"" + kept.name + "\" has changed; make a new DataParallel");
        }
        const auto hide = [&] {
            for (const auto& parameter : parameters_) parameter->hide_gradient();
        };
        try {
            for (const auto& parameter : parameters_) parameter->show_gradient();
            update(step);
        } catch (...) {
            hide();
            throw;
        }
        hide();
    }

    ProcessSet buffer_set_;
    std::vector<Kept> kept_;
    std::vector<torch::Tensor> buffers_;
    std::vector<std::unique_ptr<detail::TorchParameter>> parameters_;
};

}  // namespace tutti::train
