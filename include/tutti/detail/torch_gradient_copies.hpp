// Carries gradients from autograd to a trainer that shards or widens them, and shows the update its shares.
#pragma once

#include <tutti/detail/torch_gradients.hpp>

#include <deque>
#include <functional>
#include <mutex>
#include <utility>

namespace tutti::train::detail {

/// Reports each gradient as soon as autograd has it, and frees it.
///
/// The loop must not take an empty `grad()` for a small gradient: clipping it would do nothing, in silence. So from the
/// end of a backward pass until the step, `grad()` is a marker, and a change to that is refused.
class TorchGradientCopies final : public GradientCarrier {
public:
    TorchGradientCopies(const TrainerAccess& trainer, std::function<void()> on_backward)
        : trainer_(trainer), on_backward_(std::move(on_backward)) {}

    ~TorchGradientCopies() override {  // NOLINT(bugprone-exception-escape): it only drops tensors
        if (has_markers_) discard();
    }

    void add(const TrainedTensor& trained) override {
        Entry& entry = entries_.emplace_back(Entry{trained, trained.tensor.variable_data()});
        entry.gradient().reset();
        hooks_.emplace_back(trained.tensor, [this] { begin_backward(); }, [this, &entry] { report(entry); });
    }

    /// The loop may have assigned gradients that no backward pass has reached.
    void end_pass(bool /*is_last*/) override {
        is_in_backward_ = false;
        remove_markers();
        for (Entry& entry : entries_) report(entry);
    }

    void discard() override {
        for (Entry& entry : entries_) entry.gradient().reset();
        is_in_backward_ = has_markers_ = false;
    }

    /// Each parameter is its share meanwhile, so that any optimiser updates that, and keeps state of its size.
    void while_shown(const std::function<void()>& update) override {
        try {
            for (Entry& entry : entries_) {
                const TrainedTensor& trained = entry.trained;
                if (trained.parameter.holds_gradient())
                    entry.gradient() = trained.view_of(trained.parameter.share().gradient);
                entry.become(trained.share);
            }
            update();
        } catch (...) {
            show_whole_parameters();
            throw;
        }
        show_whole_parameters();
    }

private:
    struct Entry {
        torch::Tensor& gradient() const { return trained.tensor.mutable_grad(); }

        /// `set_data` would drop autograd's hooks when the type changes.
        void become(const torch::Tensor& data) const {
            trained.tensor.unsafeGetTensorImpl()->shallow_copy_from(data.getIntrusivePtr());
        }

        TrainedTensor trained;
        torch::Tensor whole;
    };

    /// Large, so that clipping changes it and nobody takes its norm for real.
    static constexpr double marker_value = 1e30;

    void show_whole_parameters() {
        for (const Entry& entry : entries_) entry.become(entry.whole);
        discard();
    }

    void begin_backward() {
        const std::scoped_lock hold(mutex_);
        if (std::exchange(is_in_backward_, true)) return;
        remove_markers();
        on_backward_();
        torch::autograd::Engine::get_default_engine().queue_callback([this] { end_backward(); });
    }

    void report(Entry& entry) {
        torch::Tensor gradient = std::exchange(entry.gradient(), {});
        if (!gradient.defined()) return;
        gradient = gradient.is_sparse() ? gradient.detach().to_dense() : gradient.detach();
        if (gradient.strides() != entry.whole.strides()) gradient = torch::empty_like(entry.whole).copy_(gradient);
        const torch::Tensor memory = gradient.as_strided({gradient.numel()}, {1});
        trainer_.ready(entry.trained.parameter, memory);
    }

    void end_backward() {
        const std::scoped_lock hold(mutex_);
        is_in_backward_ = false;
        marker_ = torch::full({1}, marker_value, torch::kFloat64);
        for (Entry& entry : entries_) {
            if (entry.trained.parameter.is_reported()) entry.gradient() = marker_;
        }
        has_markers_ = true;
    }

    void remove_markers() {
        if (!std::exchange(has_markers_, false)) return;
        bool is_unchanged = marker_.item<double>() == marker_value;
        for (Entry& entry : entries_) {
            if (entry.trained.parameter.is_reported())
                is_unchanged &= std::exchange(entry.gradient(), {}).is_same(marker_);
        }
        if (is_unchanged) return;
        throw Error(Errc::invalid_argument,
                    "the loop has changed a grad() after backward(), but under `sharding`, `mixed_precision` or a "
                    "`loss_scale` only the update sees the gradients; to clip them, give the strategy a `clip_norm`");
    }

    const TrainerAccess& trainer_;
    std::function<void()> on_backward_;
    std::mutex mutex_;  // autograd has a thread for each device
    bool is_in_backward_ = false;
    bool has_markers_ = false;
    torch::Tensor marker_;
    std::deque<Entry> entries_;
    std::deque<GradientHooks> hooks_;
};

}  // namespace tutti::train::detail
