#pragma once

#include <exception>
#include <mutex>
#include <optional>

#include "train/trainer/layout.hpp"
#include "train/trainer/local_sgd.hpp"
#include "train/trainer/registry.hpp"
#include "train/trainer/vote.hpp"

namespace tutti::train::detail {

/// A trainer's passes and steps.
class Run {
public:
    /// An elastic loop's collectives. One fills the tensors of `state` and gives their step, and one commits them.
    using Filling = std::function<Task<std::int64_t>(const Checkpoint& state)>;
    using Committing = std::function<Task<>(std::int64_t step)>;

    Run(const ProcessSet& set, const Strategy& strategy, Trainer::Update update);
    Run(const Run&) = delete;
    ~Run();

    /// Throws once the run has started.
    Registry& registry();
    const ProcessSet& classifier_set() const noexcept { return classifier_set_; }

    Task<> start();
    void ready(Entry& entry);
    void ready(Entry& entry, std::span<const std::int64_t> indices, ConstBuffer rows);
    Task<> step(StepReport report);
    Task<> join();
    Task<> save(std::filesystem::path folder);
    Task<bool> load(std::filesystem::path folder);

    Task<> restore(const Filling& fill);
    void set_committing(Committing committing) noexcept { committing_ = std::move(committing); }
    Task<> commit();

    std::int64_t steps() const noexcept { return steps_; }
    double gradient_norm() const noexcept { return gradient_norm_; }

private:
    class Occupation;

    Task<> lay_out(Agreement agreement);
    void require_free(std::string_view function) const;

    /// A failure in `task` ends the run, on all members.
    Task<> vitally(Task<> task);
    void abort_sets(std::string_view reason) const;

    void check_report(const Entry& entry, bool is_sparse) const;
    void take_report(Entry& entry);
    void seal(Entry& entry);
    void launch_full_buckets();
    bool has_reports() const noexcept;

    Ballot ballot_for(Intent intent, bool flag = false) const noexcept;
    Task<> announce(Ballot ballot);
    Task<> end_pass(StepReport report);
    void forget_reports() noexcept;
    Task<> finish_step(bool has_voted);
    Task<> combine_gradients(bool has_voted);
    Task<> clip();

    Task<> follow_others();
    Task<> follow(Ballot others);

    Checkpoint checkpoint();
    Task<> save_together(std::filesystem::path folder, std::int64_t steps);

    Strategy strategy_;
    Trainer::Update update_;
    Committing committing_;
    ProcessSet control_;
    ProcessSet classifier_set_;
    Registry registry_;
    Entry* shard_ = nullptr;
    std::optional<Layout> layout_;
    std::optional<LocalSgd> local_sgd_;
    Vote vote_;
    bool is_uniform_ = true;
    std::exception_ptr failure_;

    std::mutex mutex_;             // for the reports, and `occupation_`
    std::string_view occupation_;  // the function whose task is running
    std::int64_t steps_ = 0;
    int passes_ = 0;            // that have ended in this step
    bool has_data_ = false;     // one of them was this member's own
    std::size_t launched_ = 0;  // buckets
    double gradient_norm_ = 0;
};

}  // namespace tutti::train::detail
