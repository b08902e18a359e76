#pragma once

#include <tutti/detail/adapter.hpp>

#include <exception>
#include <mutex>
#include <optional>

#include "train/trainer/announcements.hpp"
#include "train/trainer/gradient_check.hpp"
#include "train/trainer/gradient_layout.hpp"
#include "train/trainer/local_sgd.hpp"
#include "train/trainer/registry.hpp"

namespace tutti::train::detail {

/// A trainer's passes and steps.
class TrainerImpl {
public:
    /// An elastic loop's collectives. One fills the tensors of `state` and gives their step, and one commits them.
    using Filling = std::function<Task<std::int64_t>(const Checkpoint& state)>;
    using Committing = std::function<Task<>(std::int64_t step)>;

    TrainerImpl(const ProcessSet& set, const Strategy& strategy, Trainer::Update update);
    TrainerImpl(const TrainerImpl&) = delete;
    ~TrainerImpl();

    /// Throws once the run has started.
    Registry& registry();
    const ProcessSet& classifier_set() const noexcept { return classifier_set_; }

    void set_adapter(Adapter& adapter) noexcept { adapter_ = &adapter; }
    bool reduces_in_backward();
    void reduce_in_backward();

    Task<> start();
    void ready(ParameterEntry& entry);
    void ready(ParameterEntry& entry, std::span<const std::int64_t> indices, ConstBuffer rows);
    Task<> step(StepReport report);
    Task<> join();
    Task<> save(std::filesystem::path folder, SaveOptions options);
    Task<bool> load(std::filesystem::path folder);

    Task<> restore(const Filling& fill);
    void set_committing(Committing committing) noexcept { committing_ = std::move(committing); }
    Task<> commit();

    std::int64_t steps() const noexcept { return steps_; }
    std::int64_t skipped_steps() const noexcept { return check_.skipped_steps(); }
    std::int64_t batches() const noexcept { return steps_ + (local_sgd_ ? 0 : skipped_steps()); }
    double gradient_norm() const noexcept { return check_.norm(); }

private:
    class Occupation;

    Task<> lay_out(ModelFacts facts);
    void require_free(std::string_view function) const;
    void require_between_steps(std::string_view function) const;

    /// A failure in `task` ends the run, on all members.
    Task<> fail_together(Task<> task);
    void abort_sets(std::string_view reason) const;

    void check_report(const ParameterEntry& entry, bool is_sparse) const;
    void take_report(ParameterEntry& entry);
    bool is_last_pass() const noexcept { return passes_ + 1 >= strategy_.accumulation; }
    bool has_reports() const noexcept;

    Announcement announcement_for(Intent intent, bool flag = false) const noexcept;
    Task<> announce(Announcement announcement, WaitMode mode = WaitMode::suspends);
    Task<Announcement> announce_after_reductions(Announcement announcement);
    Task<> reduce(Reducer& reducer, std::optional<Intent> intent, WaitMode mode);
    Task<> end_pass(StepReport report);
    void forget_reports() noexcept;
    Task<> finish_step(bool has_announced);
    Task<> finish_backward();
    void forget_step() noexcept;
    Task<> average_parameters();

    Task<> follow_others();
    Task<> follow(Announcement others);
    Task<> update_followers();
    int last_active_member() const;

    void require_whole_commit();
    std::string missing_state() const;
    Task<> save_together(std::filesystem::path folder);

    Strategy strategy_;
    Trainer::Update update_;
    Committing committing_;
    int lanes_;  // of the program's set, for the teams
    ProcessSet control_;
    ProcessSet classifier_set_;
    Registry registry_;
    GradientCheck check_;
    Adapter* adapter_ = nullptr;
    ParameterEntry* shard_ = nullptr;
    std::optional<GradientLayout> layout_;
    std::optional<LocalSgd> local_sgd_;
    std::optional<Checkpoint> checkpoint_;
    Announcements announcements_;
    bool is_uniform_ = true;
    std::exception_ptr failure_;

    std::mutex mutex_;             // for the reports, and `occupation_`
    std::string_view occupation_;  // the function whose task is running
    std::int64_t steps_ = 0;
    int passes_ = 0;            // that have ended in this step
    bool has_data_ = false;     // one of them was this member's own
    bool is_reduced_ = false;   // some member's backward pass has combined the adapter's gradients
    bool has_reduced_ = false;  // the last to do so was this member's own
};

}  // namespace tutti::train::detail
