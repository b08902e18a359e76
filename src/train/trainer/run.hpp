#pragma once

#include <exception>
#include <mutex>
#include <optional>

#include "train/trainer/layout.hpp"
#include "train/trainer/local_sgd.hpp"
#include "train/trainer/registry.hpp"

namespace tutti::train::detail {

/// A trainer's passes and steps.
class Run {
public:
    Run(const ProcessSet& set, const Strategy& strategy, Trainer::Update update);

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

    std::int64_t steps() const noexcept { return steps_; }
    double gradient_norm() const noexcept { return gradient_norm_; }

private:
    void require_running(std::string_view function) const;
    void check_report(const Entry& entry, bool is_sparse) const;
    Checkpoint checkpoint(std::string_view function);

    /// A failure in `task` ends the run.
    Task<> vitally(Task<> task);

    void take_report(Entry& entry);
    void seal(Entry& entry);
    void launch_full_buckets();
    void end_pass() noexcept;
    bool has_reports() noexcept;

    void open_vote();
    Task<> count_vote();

    Task<> finish_step(StepReport report);
    Task<> combine_gradients();
    Task<> clip();
    Task<> follow_others();
    Task<> follow_classifier(Entry& shard);

    Strategy strategy_;
    Trainer::Update update_;
    ProcessSet control_;
    ProcessSet classifier_set_;
    Registry registry_;
    std::optional<Layout> layout_;
    std::optional<LocalSgd> local_sgd_;
    bool is_uniform_ = true;
    std::exception_ptr failure_;

    std::mutex reporting_;
    std::int64_t steps_ = 0;
    int passes_ = 0;            // that have ended in this step
    std::size_t launched_ = 0;  // buckets
    double gradient_norm_ = 0;

    // Each step's vote says which members have data. It travels beside the buckets.
    enum class Vote : std::uint8_t { unopened, open, counted };
    Vote vote_ = Vote::unopened;
    std::uint8_t is_active_ = 1;
    std::vector<std::uint8_t> active_;
    Future<> voting_;
};

}  // namespace tutti::train::detail
