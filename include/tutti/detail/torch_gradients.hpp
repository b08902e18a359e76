// Carries a module's gradients between autograd and a trainer.
#pragma once

#include <tutti/detail/adapter.hpp>
#include <tutti/detail/torch_share.hpp>
#include <tutti/error.hpp>

#include <torch/csrc/autograd/engine.h>
#include <torch/csrc/autograd/function.h>
#include <torch/utils.h>

#include <algorithm>
#include <deque>
#include <functional>
#include <memory>
#include <mutex>
#include <string>
#include <utility>

namespace tutti::train::detail {

[[noreturn]] inline void refuse_new_memory(const std::string& name) {
    throw Error(Errc::invalid_argument,
                "parameter \"" + name +
                    "\" has other memory than at first; move or load the module before making the DataParallel");
}

/// Calls one function before autograd adds to a parameter's `grad()`, and another afterwards, for as long as it lives.
class GradientHooks {
public:
    GradientHooks(const torch::Tensor& parameter, std::function<void()> before, std::function<void()> after)
        : accumulator_(torch::autograd::impl::grad_accumulator(parameter)),
          after_(accumulator_->add_post_hook(std::make_unique<After>(std::move(after)))) {
        accumulator_->add_pre_hook(std::make_unique<Before>(std::move(before)));
        before_ = accumulator_->pre_hooks().back().get();
    }
    GradientHooks(const GradientHooks&) = delete;

    ~GradientHooks() {
        accumulator_->del_post_hook(after_);
        std::erase_if(accumulator_->pre_hooks(), [&](const auto& hook) { return hook.get() == before_; });
    }

private:
    using Tensors = torch::autograd::variable_list;

    struct Before final : torch::autograd::FunctionPreHook {
        explicit Before(std::function<void()> function) : action(std::move(function)) {}

        Tensors operator()(const Tensors& inputs) override {
            action();
            return inputs;
        }

        std::function<void()> action;
    };

    struct After final : torch::autograd::FunctionPostHook {
        explicit After(std::function<void()> function) : action(std::move(function)) {}

        Tensors operator()(const Tensors& outputs, const Tensors& /*inputs*/) override {
            action();
            return outputs;
        }

        std::function<void()> action;
    };

    // Autograd keeps it only within a graph.
    decltype(torch::autograd::impl::grad_accumulator(std::declval<torch::Tensor>())) accumulator_;
    std::uintptr_t after_;
    const torch::autograd::FunctionPreHook* before_ = nullptr;
};

/// Takes gradients from autograd to the trainer, and from there to the update.
class GradientCarrier {
public:
    virtual ~GradientCarrier() = default;

    virtual void add(const TrainedTensor& trained) = 0;

    /// As in `Adapter`.
    virtual void end_pass(bool is_last) = 0;
    virtual void discard() = 0;

    /// Calls `update` while each parameter that has a gradient shows it.
    virtual void while_shown(const std::function<void()>& update) = 0;
};

/// The three places of one parameter's gradient: `grad()`, which the program sees; the trainer's storage; and a tensor
/// that holds the result of earlier passes while the program or autograd must not touch that.
class TorchGradient {
public:
    TorchGradient(Parameter parameter, torch::Tensor value) : parameter_(parameter), value_(std::move(value)) {}

    Parameter parameter() const noexcept { return parameter_; }
    bool is_visible() const { return value_.grad().defined(); }

    void show() { value_.mutable_grad() = parameter_.holds_gradient() ? storage() : torch::Tensor(); }
    void hide() { value_.mutable_grad().reset(); }

    /// Shows the result of all passes so far, at the end of one that has combined its gradients.
    void show_combined() {
        show();
        bring_back();
        is_combined_ = is_visible();
    }

    /// Whether the program has given it a gradient since `show_combined` found none.
    bool is_assigned() const { return !is_combined_ && is_visible(); }

    void discard() {
        hide();
        earlier_.reset();
    }

    /// Moves `grad()` to the trainer's storage, and says whether there was one.
    bool store() {
        const torch::Tensor gradient = take();
        TrainerAccess::set_holds_gradient(parameter_, gradient.defined());
        if (gradient.defined() && !is_stored(gradient)) storage().copy_(gradient);
        return gradient.defined();
    }

    void set_aside() {
        earlier_ = take();
        if (earlier_.defined() && is_stored(earlier_)) earlier_ = earlier_.clone();
    }

    /// Adds what was set aside to `grad()`.
    void bring_back() {
        torch::Tensor earlier = std::exchange(earlier_, {});
        if (!earlier.defined()) return;
        const torch::Tensor gradient = take();
        value_.mutable_grad() = gradient.defined() ? gradient.add_(earlier) : earlier;
    }

    /// Sets aside the combined gradient too, and leaves `grad()` as it is.
    void set_aside_combined() {
        const torch::Tensor late = take();
        show();
        bring_back();
        set_aside();
        value_.mutable_grad() = late;
    }

private:
    torch::Tensor take() {
        const torch::Tensor gradient = std::exchange(value_.mutable_grad(), {});
        if (!gradient.defined()) return {};
        return gradient.is_sparse() ? gradient.detach().to_dense() : gradient.detach();
    }

    bool is_stored(const torch::Tensor& gradient) const { return gradient.data_ptr() == parameter_.gradient().data(); }

    torch::Tensor storage() const {
        if (value_.data_ptr() != parameter_.value().data()) refuse_new_memory(parameter_.name());
        const auto keep_alive = [memory = TrainerAccess::gradient_memory(parameter_)](void* /*data*/) {};
        return torch::from_blob(parameter_.gradient().data(), value_.sizes(), value_.strides(), keep_alive,
                                value_.options());
    }

    Parameter parameter_;
    torch::Tensor value_;
    torch::Tensor earlier_;
    bool is_combined_ = false;
};

/// Reports each gradient as soon as autograd has it, and waits for the combined ones before `backward()` returns.
class TorchGradients final : public GradientCarrier {
public:
    TorchGradients(const TrainerAccess& trainer, std::function<void()> on_backward) noexcept
        : trainer_(trainer), on_backward_(std::move(on_backward)) {}

    void add(const TrainedTensor& trained) override {
        TorchGradient& gradient = gradients_.emplace_back(trained.parameter, trained.tensor);
        gradient.hide();
        hooks_.emplace_back(trained.tensor, [this] { begin_backward(); }, [this, &gradient] { report(gradient); });
    }

    /// Between the passes of an accumulation `grad()` is empty, so that a `zero_grad()` before each loses nothing.
    void end_pass(bool is_last) override {
        if (phase_ == Phase::reporting) {
            throw Error(Errc::invalid_argument,
                        "a backward() has thrown after some of its gradients were sent, so training cannot go on");
        }
        refuse_late_gradients();
        for (TorchGradient& gradient : gradients_) {
            gradient.bring_back();
            if (is_last) gradient.store();
            if (!is_last) gradient.set_aside();
        }
        phase_ = Phase::before_backward;
    }

    void discard() override {
        for (TorchGradient& gradient : gradients_) gradient.discard();
        phase_ = Phase::before_backward;
    }

    void while_shown(const std::function<void()>& update) override {
        try {
            for (TorchGradient& gradient : gradients_) gradient.show();
            update();
        } catch (...) {
            discard();
            throw;
        }
        discard();
    }

private:
    enum class Phase : std::uint8_t { before_backward, local, reporting, combined };

    /// Combining such a gradient now would not do: each member may have clipped the others by a norm that includes it.
    void refuse_late_gradients() const {
        if (phase_ != Phase::combined) return;
        const auto late = std::ranges::find_if(gradients_, &TorchGradient::is_assigned);
        if (late == gradients_.end()) return;
        throw Error(Errc::invalid_argument,
                    "the loop has assigned the gradient of \"" + late->parameter().name() +
                        "\" after backward() had combined the others; assign it before backward()");
    }

    void begin_backward() {
        const std::scoped_lock hold(mutex_);
        const bool reduces = trainer_.reduces_in_backward();
        if (phase_ == Phase::local || phase_ == Phase::reporting) return;
        refuse_late_gradients();
        on_backward_();
        for (TorchGradient& gradient : gradients_) {
            if (phase_ == Phase::combined) gradient.set_aside();
            if (phase_ == Phase::before_backward) gradient.bring_back();
        }
        phase_ = reduces ? Phase::reporting : Phase::local;
        torch::autograd::Engine::get_default_engine().queue_callback([this] { end_backward(); });
    }

    /// A backward pass within the backward pass may reach a parameter again. That gradient waits in `grad()`.
    void report(TorchGradient& gradient) {
        const std::scoped_lock hold(mutex_);
        if (phase_ != Phase::reporting || gradient.parameter().is_reported()) return;
        if (gradient.store()) trainer_.ready(gradient.parameter());
    }

    void end_backward() {
        const std::scoped_lock hold(mutex_);
        if (phase_ != Phase::reporting) {
            phase_ = Phase::before_backward;
            return;
        }
        while (true) {
            for (TorchGradient& gradient : gradients_) {
                if (!gradient.parameter().is_reported()) gradient.store();
            }
            trainer_.reduce();
            if (std::ranges::none_of(gradients_, &TorchGradient::is_visible)) break;
            for (TorchGradient& gradient : gradients_) gradient.set_aside_combined();
        }
        for (TorchGradient& gradient : gradients_) gradient.show_combined();
        phase_ = Phase::combined;
    }

    const TrainerAccess& trainer_;
    std::function<void()> on_backward_;
    std::mutex mutex_;  // autograd has a thread for each device
    Phase phase_ = Phase::before_backward;
    std::deque<TorchGradient> gradients_;
    std::deque<GradientHooks> hooks_;
};

}  // namespace tutti::train::detail
