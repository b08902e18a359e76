#pragma once

#include <tutti/detail/adapter.hpp>
#include <tutti/detail/torch_buffers.hpp>
#include <tutti/detail/torch_gradient_copies.hpp>
#include <tutti/detail/torch_gradients.hpp>
#include <tutti/detail/torch_optimizer.hpp>
#include <tutti/detail/torch_parameter_watch.hpp>

#include <torch/nn/module.h>

#include <algorithm>
#include <bit>
#include <cstdint>
#include <map>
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
        require_own_shares();
        watch_unlisted();
        gradients_->while_shown([&] { update(step); });
        if (!trainer_.copies_gradients()) note_unlisted_changes();  // shares reach the module only later
        for (const auto& state : states_) {
            if (state != nullptr) state->read_if_grown();
        }
    }

    void declare_state_complete() noexcept { is_declared_complete_ = true; }

    void before_start() override {
        while (optimizers_ && states_.size() < optimizers_->size())
            states_.push_back(add_state_of(trainer_, states_.size(), *(*optimizers_)[states_.size()], trained_));
        unlisted_ = of_unknown_optimizers_ = {};
        const Owners owners = find_owners();
        for (const NamedTensor& parameter : trained_) {
            const auto owner = owners.find(parameter.tensor.unsafeGetTensorImpl());
            const bool is_listed = owner != owners.end();
            if (!optimizers_ || (is_listed && states_[owner->second] == nullptr)) of_unknown_optimizers_.add(parameter);
            if (!is_listed && !states_.empty()) unlisted_.add(parameter);
        }
    }

    void end_pass(bool is_last) override {
        check_parameters();
        end_optimizer_watch();
        gradients_->end_pass(is_last);
    }

    void discard_gradients() override {
        gradients_->discard();
        note_unlisted_changes();
        end_optimizer_watch();
    }

    /// A rate counts as a float, since the hosts' mathematical libraries may differ in the last bit of a double.
    std::uint64_t digest_of_rates() const override {
        std::uint64_t digest = 0;
        for (std::size_t number = 0; number < states_.size(); ++number) {
            if (states_[number] == nullptr) continue;
            for (const auto& group : (*optimizers_)[number]->param_groups()) {
                const auto rate = static_cast<float>(group.options().get_lr());
                digest = (digest ^ std::bit_cast<std::uint32_t>(rate)) * 0x100000001b3;  // FNV-1a
            }
        }
        return digest;
    }

    Task<> broadcast_buffers(ProcessSet set, int root) override { return buffers_.broadcast(set, root); }

    void read_state() override {
        check_memory();
        note_unlisted_changes();
        end_optimizer_watch();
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

    void require_own_shares() override {
        for (const auto& state : states_) {
            if (state == nullptr || !state->has_other_shares()) continue;
            throw Error(Errc::invalid_argument,
                        "an optimiser has sharded state from an earlier trainer or from torch::load, which may be "
                        "another member's; save() with the trainer that has made the state and load() with this one, "
                        "or make a new optimiser");
        }
    }

    void note_loading() noexcept override {
        for (const auto& state : states_) {
            if (state != nullptr) state->note_loading();
        }
    }

    std::string missing_state() const override {
        const auto subject = [](std::size_t number) { return "the state of optimiser " + std::to_string(number); };
        for (std::size_t number = 0; number < states_.size(); ++number) {
            if (states_[number] != nullptr && !states_[number]->is_whole())
                return subject(number) + ", which got a group or a momentum after start(); give it those before";
        }
        if (is_declared_complete_) return {};
        const std::string declare = "give any other state to add_state and call declare_state_complete()";
        if (!optimizers_) {
            return "the state of the optimisers that the update uses; list them, as in DataParallel(set, module, "
                   "{&optimizer}, update), or " +
                   declare;
        }
        for (std::size_t number = 0; number < states_.size(); ++number) {
            if (states_[number] == nullptr) return subject(number) + ", which is not one of LibTorch's; " + declare;
        }
        const Owners owners = find_owners();
        const auto unowned =
            std::ranges::find_if(changed_unlisted_, [&](const auto& item) { return !owners.contains(item.second); });
        if (unowned == changed_unlisted_.end()) return {};
        return "the state of whatever updates \"" + unowned->first +
               "\", which no listed optimiser has; list every optimiser, or " + declare;
    }

private:
    /// The number of each parameter's optimiser.
    using Owners = std::map<const void*, std::size_t>;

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
        gradients_->add(
            trained_.emplace_back(NamedTensor{name, parameter}, trainer_.add_parameter(memory.name, memory.tensor)));
    }

    std::unique_ptr<GradientCarrier> make_carrier() {
        const auto on_backward = [this] { begin_backward(); };
        if (trainer_.copies_gradients()) return std::make_unique<TorchGradientCopies>(trainer_, on_backward);
        return std::make_unique<TorchGradients>(trainer_, on_backward);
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

    Owners find_owners() const {
        Owners owners;
        for (std::size_t number = 0; number < states_.size(); ++number) {
            for (const auto& group : (*optimizers_)[number]->param_groups()) {
                for (const torch::Tensor& parameter : group.params()) owners[parameter.unsafeGetTensorImpl()] = number;
            }
        }
        return owners;
    }

    /// A parameter that changes in a step, although no listed optimiser has it, has an optimiser that is not listed.
    void watch_unlisted() {
        if (!is_declared_complete_) unlisted_.begin();
    }

    void note_unlisted_changes() {
        for (const NamedTensor& parameter : unlisted_.end())
            changed_unlisted_[parameter.name] = parameter.tensor.unsafeGetTensorImpl();
    }

    void begin_backward() {
        end_optimizer_watch();
        for (const auto& state : states_) {
            if (state != nullptr) state->begin_watch();
        }
        of_unknown_optimizers_.begin();
        watch_unlisted();
    }

    /// Throws if the loop has updated the parameters since its last backward pass. The trainer would not count that
    /// step or copy the module's buffers in it, and members that have joined would miss it.
    void end_optimizer_watch() {
        const std::vector<NamedTensor> changed = of_unknown_optimizers_.end();
        bool has_stepped = false;
        for (const auto& state : states_) {
            if (state != nullptr && state->end_watch()) has_stepped = true;
        }
        const std::string advice = "await the trainer's step() in place of that call, since it would call it again";
        if (has_stepped) throw Error(Errc::invalid_argument, "the loop has called the optimiser's step(); " + advice);
        if (changed.empty()) return;
        throw Error(Errc::invalid_argument,
                    "the loop has changed \"" + changed.front().name +
                        "\" between backward() and the trainer's step(). If it has called the optimiser's step(), " +
                        advice + "; make any other change in the update");
    }

    TrainerAccess trainer_;
    std::optional<Optimizers> optimizers_;
    std::vector<Kept> kept_;
    std::vector<TrainedTensor> trained_;
    ParameterWatch unlisted_;
    std::map<std::string, const void*> changed_unlisted_;
    bool is_declared_complete_ = false;
    ParameterWatch of_unknown_optimizers_;  // whose steps cannot be told from other changes
    std::unique_ptr<GradientCarrier> gradients_ = make_carrier();
    TorchBuffers buffers_;
    std::vector<std::unique_ptr<OptimizerState>> states_;  // null for an optimiser of an unknown kind
};

}  // namespace tutti::train::detail
