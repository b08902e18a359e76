// The state of LibTorch's optimisers, as buffers for a trainer's checkpoints and commits.
#pragma once

#include <tutti/detail/adapter.hpp>
#include <tutti/detail/torch_share.hpp>

#include <torch/optim/adagrad.h>
#include <torch/optim/adam.h>
#include <torch/optim/adamw.h>
#include <torch/optim/rmsprop.h>
#include <torch/optim/sgd.h>

#include <cstdint>
#include <limits>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <unordered_map>
#include <utility>
#include <vector>

namespace tutti::train::detail {

/// One of the tensors that an optimiser may keep for a parameter.
struct OptimizerField {
    const char* name;
    torch::Tensor* tensor;
    bool is_used = true;  ///< With these options.
};

using OptimizerFields = std::vector<OptimizerField>;

inline OptimizerFields fields_of(torch::optim::SGDParamState& state, const torch::optim::SGDOptions& options) {
    return {{"momentum_buffer", &state.momentum_buffer(), options.momentum() != 0}};
}

inline OptimizerFields fields_of(torch::optim::AdagradParamState& state, const torch::optim::AdagradOptions& /*all*/) {
    return {{"sum", &state.sum()}};
}

inline OptimizerFields fields_of(torch::optim::RMSpropParamState& state, const torch::optim::RMSpropOptions& options) {
    return {{"square_avg", &state.square_avg()},
            {"momentum_buffer", &state.momentum_buffer(), options.momentum() > 0},
            {"grad_avg", &state.grad_avg(), options.centered()}};
}

/// For Adam and AdamW.
template <class State, class Options>
OptimizerFields fields_of(State& state, const Options& options) {
    return {{"exp_avg", &state.exp_avg()},
            {"exp_avg_sq", &state.exp_avg_sq()},
            {"max_exp_avg_sq", &state.max_exp_avg_sq(), options.amsgrad()}};
}

/// An optimiser makes a parameter's state at its first update, but a trainer needs all buffers from the start. So these
/// are made here, and put in place of the optimiser's own as those appear.
class OptimizerState {
public:
    virtual ~OptimizerState() = default;

    virtual void read() = 0;
    virtual void write() = 0;

    /// Reads if the optimiser has made more state, so that none is in memory twice.
    virtual void read_if_grown() = 0;

    /// Between these two calls the optimiser is watched. The second returns whether its `step()` was called.
    virtual void begin_watch() = 0;
    virtual bool end_watch() = 0;

    /// Whether the last `read` has found a buffer for every tensor.
    virtual bool is_whole() const noexcept = 0;

    /// Whether it has shares that this trainer has not made, which may be another member's. A checkpoint or a commit
    /// replaces them.
    virtual bool has_other_shares() = 0;
    virtual void note_loading() noexcept = 0;
};

template <class State, class Options>
class StateOfOptimizer final : public OptimizerState {
public:
    /// `parameters` are all that the module trains, by name.
    StateOfOptimizer(const TrainerAccess& trainer, const std::string& name, torch::optim::Optimizer& optimizer,
                     const std::vector<TrainedTensor>& parameters)
        : optimizer_(optimizer), steps_(parameters.size(), no_state), rates_(optimizer.param_groups().size()) {
        tensors_.resize(parameters.size());
        is_sharded_ = !parameters.empty() && TrainerAccess::is_sharded(parameters.front().parameter);
        for (std::size_t index = 0; index < parameters.size(); ++index)
            indices_[parameters[index].tensor.unsafeGetTensorImpl()] = index;
        for_each_parameter([&](std::size_t index, const torch::Tensor& parameter, Options& options) {
            State none;
            State* const state = find_state(parameter);
            for (const OptimizerField& field : fields_of(state != nullptr ? *state : none, options)) {
                const torch::Tensor& share = parameters[index].share;
                torch::Tensor& made = *field.tensor;
                if (made.defined()) {
                    const std::optional<torch::Tensor> part = parameters[index].share_of(made);
                    has_other_shares_ = has_other_shares_ || !part;
                    made = part ? *part : torch::zeros_like(share);
                }
                const bool fits = made.defined() && made.strides() == share.strides();
                if (!field.is_used && !made.defined()) {
                    tensors_[index].emplace_back();
                } else {
                    tensors_[index].push_back(fits ? made : torch::zeros_like(share));
                }
            }
        });
        add_buffers(trainer, name, parameters);
    }

    StateOfOptimizer(const StateOfOptimizer&) = delete;

    ~StateOfOptimizer() override {  // NOLINT(bugprone-exception-escape): it throws only without memory
        if (has_markers_) end_watch();
    }

    void read() override {
        const torch::NoGradGuard no_gradient;
        is_whole_ = true;
        state_count_ = optimizer_.state().size();
        for_each_rate([](torch::optim::OptimizerOptions& options, double& rate) { rate = options.get_lr(); });
        for_each_parameter([&](std::size_t index, const torch::Tensor& parameter, Options& options) {
            State* const state = find_state(parameter);
            steps_[index] = state != nullptr ? 0 : no_state;
            if (state == nullptr) return;
            if constexpr (!is_sgd) steps_[index] = state->step();
            for_each_field(index, *state, options, [&](torch::Tensor& theirs, const torch::Tensor& ours) {
                if (!theirs.defined() || theirs.is_same(ours)) return;
                is_whole_ = is_whole_ && ours.defined();
                if (ours.defined()) theirs = ours.copy_(theirs);
            });
        });
    }

    void write() override {
        for_each_rate([](torch::optim::OptimizerOptions& options, double rate) { options.set_lr(rate); });
        for_each_parameter([&](std::size_t index, const torch::Tensor& parameter, Options& options) {
            if (tensors_[index].empty()) return;  // its group was added after the start
            if (steps_[index] == no_state) {
                optimizer_.state().erase(key_of(parameter));
                return;
            }
            if (find_state(parameter) == nullptr) optimizer_.state()[key_of(parameter)] = std::make_unique<State>();
            State& state = *find_state(parameter);
            if constexpr (!is_sgd) state.step(steps_[index]);
            for_each_field(index, state, options, [](torch::Tensor& theirs, const torch::Tensor& ours) {
                if (ours.defined()) theirs = ours;
            });
        });
    }

    void read_if_grown() override {
        if (optimizer_.state().size() != state_count_) read();
    }

    void begin_watch() override {
        if constexpr (is_sgd) {
            for (torch::optim::OptimizerParamGroup& group : optimizer_.param_groups()) {
                auto& options = static_cast<Options&>(group.options());
                if (options.momentum() != 0) continue;
                options.momentum(marker_momentum);
                has_markers_ = true;
            }
        }
        progress_before_ = progress();
    }

    bool end_watch() override {
        const std::optional<std::int64_t> before = std::exchange(progress_before_, std::nullopt);
        const bool has_stepped = before && *before != progress();
        if constexpr (is_sgd) {
            has_markers_ = false;
            for (torch::optim::OptimizerParamGroup& group : optimizer_.param_groups()) {
                auto& options = static_cast<Options&>(group.options());
                if (options.momentum() != marker_momentum) continue;
                options.momentum(0);
                if (!has_stepped) continue;
                for (const torch::Tensor& parameter : group.params()) optimizer_.state().erase(key_of(parameter));
            }
        }
        return has_stepped;
    }

    bool is_whole() const noexcept override { return is_whole_; }

    bool has_other_shares() override {
        if (!is_sharded_) return has_other_shares_;
        for_each_parameter([&](std::size_t index, const torch::Tensor& parameter, Options& options) {
            State* const state = find_state(parameter);
            if (state == nullptr) return;
            for_each_field(index, *state, options, [&](const torch::Tensor& theirs, const torch::Tensor& ours) {
                if (theirs.defined() && ours.defined() && !theirs.is_same(ours)) has_other_shares_ = true;
            });
        });
        return has_other_shares_;
    }

    void note_loading() noexcept override { has_other_shares_ = false; }

private:
    using Key = typename std::remove_cvref_t<decltype(std::declval<torch::optim::Optimizer&>().state())>::key_type;

    static constexpr std::int64_t no_state = -1;
    static constexpr bool is_sgd = std::is_same_v<Options, torch::optim::SGDOptions>;  // which alone counts no steps

    /// Without momentum, a step of SGD leaves no trace but in the weights, and does not move their version counters. So
    /// it gets this momentum while it is watched: a step then has the same result, but makes state.
    static constexpr double marker_momentum = std::numeric_limits<double>::min();

    /// Grows with each `step()` of an optimiser that has state.
    std::int64_t progress() const {
        std::int64_t sum = std::ssize(optimizer_.state());
        for (const auto& [key, any_state] : optimizer_.state()) {
            const auto& state = static_cast<const State&>(*any_state);
            if constexpr (is_sgd) {
                if (state.momentum_buffer().defined()) sum += state.momentum_buffer()._version();
            } else {
                sum += state.step();
            }
        }
        return sum;
    }

    /// Before release 2.1 of LibTorch, a key is the address as text.
    template <class K = Key>
    static K key_of(const torch::Tensor& parameter) {
        void* const address = parameter.unsafeGetTensorImpl();
        if constexpr (std::is_pointer_v<K>) {
            return address;
        } else {
            return c10::str(address);
        }
    }

    State* find_state(const torch::Tensor& parameter) const {
        const auto found = optimizer_.state().find(key_of(parameter));
        return found != optimizer_.state().end() ? static_cast<State*>(found->second.get()) : nullptr;
    }

    template <class Visit>
    void for_each_parameter(Visit visit) {
        for (torch::optim::OptimizerParamGroup& group : optimizer_.param_groups()) {
            for (const torch::Tensor& parameter : group.params()) {
                const auto found = indices_.find(parameter.unsafeGetTensorImpl());
                if (found != indices_.end()) visit(found->second, parameter, static_cast<Options&>(group.options()));
            }
        }
    }

    template <class Visit>
    void for_each_rate(Visit visit) {
        auto& groups = optimizer_.param_groups();
        for (std::size_t group = 0; group < groups.size() && group < rates_.size(); ++group)
            visit(groups[group].options(), rates_[group]);
    }

    template <class Visit>
    void for_each_field(std::size_t index, State& state, const Options& options, Visit visit) {
        const OptimizerFields fields = fields_of(state, options);
        for (std::size_t field = 0; field < fields.size(); ++field)
            visit(*fields[field].tensor, field < tensors_[index].size() ? tensors_[index][field] : torch::Tensor());
    }

    /// Everything goes by name, since the run that loads may train other layers, in other groups.
    void add_buffers(const TrainerAccess& trainer, const std::string& name,
                     const std::vector<TrainedTensor>& parameters) {
        trainer.add_optimizer_state(name + "/" + std::to_string(rates_.size()) + " learning rates", rates_);
        State none;
        const OptimizerFields fields = fields_of(none, static_cast<const Options&>(optimizer_.defaults()));
        for (std::size_t index = 0; index < parameters.size(); ++index) {
            if (tensors_[index].empty()) continue;  // it is not this optimiser's
            trainer.add_optimizer_state(name + "/" + parameters[index].name + "/step", std::span(&steps_[index], 1));
            for (std::size_t field = 0; field < fields.size() && field < tensors_[index].size(); ++field) {
                if (!tensors_[index][field].defined()) continue;
                const TrainedTensor& trained = parameters[index];
                const std::string state_name =
                    in_memory_order(name + "/" + trained.name + "/" + fields[field].name, trained.tensor).name;
                const torch::Tensor memory = in_memory_order({}, tensors_[index][field]).tensor;
                trainer.add_optimizer_state(trained.parameter, state_name, memory);
            }
        }
    }

    torch::optim::Optimizer& optimizer_;
    std::unordered_map<const void*, std::size_t> indices_;

    // By parameter.
    std::vector<std::int64_t> steps_;
    std::vector<std::vector<torch::Tensor>> tensors_;  // by field; undefined where that is not used

    std::vector<double> rates_;  // by group
    std::size_t state_count_ = 0;
    bool is_whole_ = true;
    bool is_sharded_ = false;
    bool has_other_shares_ = false;
    std::optional<std::int64_t> progress_before_;  // while it is watched
    bool has_markers_ = false;
};

/// Adds the optimiser's state to the trainer. Gives null for an optimiser that is not one of LibTorch's.
inline std::unique_ptr<OptimizerState> add_state_of(const TrainerAccess& trainer, std::size_t number,
                                                    torch::optim::Optimizer& optimizer,
                                                    const std::vector<TrainedTensor>& parameters) {
    namespace optim = torch::optim;
    std::unique_ptr<OptimizerState> state;
    const auto add_if = [&]<class Kind, class State, class Options>(const char* kind) {
        if (dynamic_cast<Kind*>(&optimizer) == nullptr) return;
        const std::string name = "the state of optimiser " + std::to_string(number) + " (" + kind + ")";
        state = std::make_unique<StateOfOptimizer<State, Options>>(trainer, name, optimizer, parameters);
    };
    add_if.operator()<optim::SGD, optim::SGDParamState, optim::SGDOptions>("SGD");
    add_if.operator()<optim::Adam, optim::AdamParamState, optim::AdamOptions>("Adam");
    add_if.operator()<optim::AdamW, optim::AdamWParamState, optim::AdamWOptions>("AdamW");
    add_if.operator()<optim::Adagrad, optim::AdagradParamState, optim::AdagradOptions>("Adagrad");
    add_if.operator()<optim::RMSprop, optim::RMSpropParamState, optim::RMSpropOptions>("RMSprop");
    return state;
}

}  // namespace tutti::train::detail
