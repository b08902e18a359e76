#pragma once

#include "train/trainer/context.hpp"
#include "train/trainer/gradient_check.hpp"

namespace tutti::train::detail {

/// Takes a trainer through its backward passes and steps: collects the reported gradients, has them combined, and calls
/// the update.
class Stepper {
public:
    Stepper(TrainerContext& context, Trainer::Update update) : context_(context), update_(std::move(update)) {
        if (!update_) throw_invalid("a Trainer needs an update");
    }

    // These go through the gate.
    void ready(ParameterEntry& entry);
    void ready(ParameterEntry& entry, Buffer gradient);
    void ready(ParameterEntry& entry, std::span<const std::int64_t> indices, ConstBuffer rows);
    bool reduces_in_backward();
    void reduce_in_backward();
    Task<> step(StepReport report);

    Task<> end_pass(StepReport report);
    Task<> end_early_pass(std::optional<Intent> intent);
    void count_pass();
    Task<> finish_step(bool has_announced);
    void forget_step() noexcept;
    Task<> average_parameters();

    /// Awaits the fragment that is under way, and puts it into this member's weights.
    Task<> finish_fragment();

    /// Tells the other members of this member's next call. An error is fatal.
    Task<> announce(Intent intent, bool flag = false, WaitMode mode = WaitMode::suspends);

    /// The same, but first takes part in any further backward passes of the others. Returns what they do after those.
    Task<Announcement> announce_after_reductions(Intent intent, bool flag = false);

    bool has_reports() const noexcept;
    bool has_passes() const noexcept { return passes_ > 0; }
    GradientCheck& gradient_check() noexcept { return check_; }

private:
    void check_report(const ParameterEntry& entry, bool is_sparse) const;
    void take_report(ParameterEntry& entry);
    void launch_if_full(ParameterEntry& entry);
    bool is_last_pass() const noexcept { return passes_ + 1 >= context_.strategy.accumulation; }
    Announcement announcement_for(Intent intent, bool flag = false) const noexcept;
    Task<> reduce(Reducer& reducer, std::optional<Intent> intent, WaitMode mode = WaitMode::suspends,
                  bool is_last = true);
    Task<> combine_gradients(bool has_announced);
    Task<> finish_backward();
    Task<> update();
    Task<> exchange_weights(StepReport report);
    void await_kernels() const;

    TrainerContext& context_;
    Trainer::Update update_;
    GradientCheck check_{context_.control, context_.strategy, context_.registry.entries()};
    int passes_ = 0;            // that have ended in this step
    bool has_data_ = false;     // one of them was this member's own
    bool is_reduced_ = false;   // some member's backward pass has combined the adapter's gradients
    bool has_reduced_ = false;  // the last to do so was this member's own
};

}  // namespace tutti::train::detail
