// LibTorch's tensors as buffers, and data-parallel training of a module. The program links LibTorch; tutti does not.
//
// Any operation takes a `torch::Tensor` that is not a temporary: `co_await set.allreduce(tensor)`. Its first extent
// counts its rows. One on a GPU is on LibTorch's current stream. One that is not dense and contiguous fails the
// operation with `Errc::invalid_argument`. An operation has no gradient, and its output counts as changed in place.
#pragma once

#include <tutti/detail/torch_adapter.hpp>
#include <tutti/detail/torch_tensor.hpp>
#include <tutti/train/trainer.hpp>

#include <torch/nn/module.h>
#include <torch/optim/optimizer.h>

#include <cstdint>
#include <optional>
#include <utility>
#include <vector>

namespace tutti::train {

/// A `Trainer` that has a module's parameters, and combines their gradients while `backward()` runs:
///
///     DataParallel trainer(world, *net, optimizer);
///     co_await trainer.start();
///     for (const Batch& batch : batches) {
///         loss_of(net->forward(batch.images), batch.labels).backward();
///         torch::nn::utils::clip_grad_norm_(net->parameters(), 1);
///         co_await trainer.step();
///     }
///     co_await trainer.join();
///
/// `backward()` returns once `grad()` is the combined gradient. The program may change that, or add another
/// `backward()` to it. `step` calls the optimiser and empties `grad()`, so nothing needs zeroing. It also gives all
/// members the first's buffers. Checkpoints and commits keep the parameters, the buffers and the optimiser's state.
///
/// Under `sharding`, `mixed_precision` or a `loss_scale`, only the update sees the gradients, and there each parameter
/// is its `share()`. A change to `grad()` in the loop is refused.
///
/// The module must be on its device by now, with its final types and `requires_grad`.
class DataParallel : public Trainer {
public:
    /// `optimizer` outlives it, and has only parameters of `module`.
    DataParallel(const ProcessSet& set, const torch::nn::Module& module, torch::optim::Optimizer& optimizer,
                 const Strategy& strategy = {})
        : DataParallel(
              set, module, {&optimizer}, [&optimizer](std::int64_t /*step*/) { optimizer.step(); }, strategy) {}

    /// For several optimisers, or a schedule of learning rates. `update` calls the optimisers' `step()`. An empty list
    /// says that it keeps no state but what is given to `add_state`.
    DataParallel(const ProcessSet& set, const torch::nn::Module& module,
                 std::vector<torch::optim::Optimizer*> optimizers, const Update& update, const Strategy& strategy = {})
        : DataParallel(std::optional(std::move(optimizers)), set, module, update, strategy) {}

    /// For an update whose state the program gives to `add_state`. See `declare_state_complete`.
    DataParallel(const ProcessSet& set, const torch::nn::Module& module, const Update& update,
                 const Strategy& strategy = {})
        : DataParallel(std::nullopt, set, module, update, strategy) {}

    template <tutti::detail::StartsWork<std::int64_t> Coroutine>
    DataParallel(const ProcessSet& set, const torch::nn::Module& module, Coroutine an_update_cannot_await,
                 const Strategy& strategy = {}) = delete;

    template <tutti::detail::StartsWork<std::int64_t> Coroutine>
    DataParallel(const ProcessSet& set, const torch::nn::Module& module,
                 std::vector<torch::optim::Optimizer*> optimizers, Coroutine an_update_cannot_await,
                 const Strategy& strategy = {}) = delete;

    DataParallel(const DataParallel&) = delete;
    DataParallel& operator=(const DataParallel&) = delete;

    /// Says that `add_state` has been given all state that the trainer cannot reach by itself. Without this call, the
    /// trainer takes its checkpoints for incomplete if it has no list of optimisers, if one of them is not LibTorch's,
    /// or if a step changes a parameter that none of them has. `save` then throws once it has written the module, and
    /// an elastic `restore` or `commit` throws at once.
    void declare_state_complete() noexcept { adapter_.declare_state_complete(); }

    /// Gives all members the first's buffers, after forward passes that no `step` has followed, such as those that
    /// estimate a batch norm's statistics anew. All members call it, so where some may have joined, after `join`.
    Task<> broadcast_buffers() { return adapter_.broadcast_buffers(buffer_set_, 0); }

private:
    DataParallel(std::optional<detail::TorchAdapter::Optimizers> optimizers, const ProcessSet& set,
                 const torch::nn::Module& module, const Update& update, const Strategy& strategy)
        : Trainer(set, strategy,
                  update ? Update([this, update](std::int64_t step) { adapter_.apply(update, step); }) : Update()),
          buffer_set_(set.duplicate()),
          adapter_(*this, module, std::move(optimizers)) {}

    ProcessSet buffer_set_;
    detail::TorchAdapter adapter_;
};

}  // namespace tutti::train
