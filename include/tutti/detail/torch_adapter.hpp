#pragma once

#include <tutti/detail/adapter.hpp>
#include <tutti/detail/torch_buffers.hpp>
#include <tutti/detail/torch_gradients.hpp>
#include <tutti/detail/torch_optimizer.hpp>

#include <torch/nn/module.h>

#include <memory>
#include <optional>
#include <string>
#include <unordered_set>
#include <utility>
#include <vector>

namespace tutti::train::detail {

/// Gives a trainer a module's parameters and buffers, and the state of its optimisers.
class TorchAdapter final : public Adapter {
public:
    using Optimizers = std::vector<torch::optim::Optimizer*>;

    /// Without `optimizers`, it is unknown which the update uses.
    TorchAdapter(Trainer& trainer, const torch::nn::Module& module, std::optional<Optimizers> optimizers)
        : trainer_(trainer, *this), optimizers_(std::move(optimizers)) {
        std::unordered_set<const void*> known;  // tied weights have several names
        for (const auto& item : module.named_parameters()) {
            if (known.insert(item.value().unsafeGetTensorImpl()).second) add_parameter(item.key(), item.value());
        }
        for (const torch::optim::Optimizer* optimizer : optimizers_.value_or(Optimizers()))
            check_optimizer(optimizer, known);
        for (const auto& item : module.named_buffers()) {
            if (known.insert(item.value().unsafeGetTensorImpl()).second)
                buffers_.add(trainer_, item.key(), item.value());
        }
    }

    void apply(const Trainer::Update& update, std::int64_t step) {
        gradients_.while_shown([&] { update(step); });
        for (const auto& state : states_) {
            if (state != nullptr) state->read_if_grown();
        }
    }

    void before_start() override {
        while (optimizers_ && states_.size() < optimizers_->size())
            states_.push_back(add_state_of(trainer_, states_.size(), *(*optimizers_)[states_.size()], trained_));
    }

    void end_pass(bool is_last) override {
        check_parameters();
        check_optimizers_waited();
        gradients_.end_pass(is_last);
    }

    void discard_gradients() override { gradients_.discard(); }

    Task<> broadcast_buffers(ProcessSet set, int root) override { return buffers_.broadcast(std::move(set), root); }

    void read_state() override {
        check_memory();
        buffers_.read();
        for (const auto& state : states_) {
            if (state != nullptr) state->read();
        }
    }

    void write_state() override {
        for (const auto& state : states_) {
            if (state != nullptr) state->write();
        }
    }

    std::string missing_state() const override {
        if (!optimizers_) {
            return "the state of the optimisers that the update uses; name them, as in DataParallel(set, module, "
                   "{&optimizer}, update), or pass {} if there are none";
        }
        for (std::size_t number = 0; number < states_.size(); ++number) {
            const std::string subject = "the state of optimiser " + std::to_string(number);
            if (states_[number] == nullptr) {
                return subject + ", which is not one of LibTorch's; give its tensors to add_state, or if it has none " +
                       "use DataParallel(set, module, {}, update)";
            }
            if (!states_[number]->is_whole())
                return subject + ", which got a group or a momentum after start(); give it those before";
        }
        return {};
    }

private:
    struct Kept {
        std::string name;
        torch::Tensor parameter;
        torch::Tensor memory;  // whatever becomes of the module
        bool is_trained;
    };

    void add_parameter(const std::string& name, const torch::Tensor& parameter) {
        const NamedTensor memory = in_memory_order(name, parameter);
        kept_.push_back({name, parameter, memory.tensor, parameter.requires_grad()});
        if (!parameter.requires_grad()) return trainer_.add_module_state(memory.name, memory.tensor);
        gradients_.add(trainer_.add_parameter(memory.name, memory.tensor), parameter);
        trained_.push_back({name, parameter});
    }

    static void check_optimizer(const torch::optim::Optimizer* optimizer,
                                const std::unordered_set<const void*>& parameters) {
        if (optimizer == nullptr) throw Error(Errc::invalid_argument, "an optimiser is null");
        for (const auto& group : optimizer->param_groups()) {
            for (const torch::Tensor& parameter : group.params()) {
                if (!parameters.contains(parameter.unsafeGetTensorImpl()))
                    throw Error(Errc::invalid_argument, "the optimiser has a parameter that is not the module's");
            }
        }
    }

    void check_memory() const {
        for (const Kept& kept : kept_) {
            if (kept.parameter.data_ptr() != kept.memory.data_ptr()) refuse_new_memory(kept.name);
        }
    }

    void check_parameters() const {
        check_memory();
        for (const Kept& kept : kept_) {
            if (kept.parameter.requires_grad() == kept.is_trained) continue;
            throw Error(Errc::invalid_argument,
                        "requires_grad of parameter \"" + kept.name + "\" has changed; make a new DataParallel");
        }
    }

    std::int64_t progress() const {
        std::int64_t sum = 0;
        for (const auto& state : states_) sum += state != nullptr ? state->progress() : 0;
        return sum;
    }

    void check_optimizers_waited() {
        const std::optional<std::int64_t> before = std::exchange(progress_at_backward_, std::nullopt);
        if (!before || *before == progress()) return;
        throw Error(Errc::invalid_argument,
                    "the loop has called the optimiser's step(), and the trainer's step() would call it again; remove "
                    "the loop's call");
    }

    TrainerAccess trainer_;
    std::optional<Optimizers> optimizers_;
    std::vector<Kept> kept_;
    std::vector<NamedTensor> trained_;
    std::optional<std::int64_t> progress_at_backward_;
    TorchGradients gradients_{trainer_, [this] { progress_at_backward_ = progress(); }};
    TorchBuffers buffers_;
    std::vector<std::unique_ptr<OptimizerState>> states_;  // null for an optimiser of an unknown kind
};

}  // namespace tutti::train::detail
