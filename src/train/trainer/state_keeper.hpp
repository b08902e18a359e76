#pragma once

#include "train/trainer/stepper.hpp"

namespace tutti::train::detail {

/// Saves, loads, commits and restores a trainer's parameters and state, and copies them to the members that lack them.
class StateKeeper {
public:
    /// An elastic loop's collectives. The first fills the tensors of `state` and returns their step, or nothing if
    /// they stay as they are.
    using Restore = std::function<Task<std::optional<std::int64_t>>(const Checkpoint& state)>;
    using Commit = std::function<Task<>(std::int64_t step)>;

    StateKeeper(TrainerContext& context, Stepper& stepper) noexcept : context_(context), stepper_(stepper) {}

    /// Gives all members the state of the first.
    Task<> start();

    // These go through the gate. `restore` keeps `commit` for later.
    Task<> save(std::filesystem::path folder, SaveOptions options);
    Task<> finish_saving();
    Task<bool> load(std::filesystem::path folder);
    Task<> restore(const Restore& fill, const Commit& commit);
    Task<> commit();

    std::int64_t steps() const noexcept { return context_.steps; }

    /// Gives joined members the parameters, the state and the module's buffers of the member that had data longest.
    Task<> update_joined_members();

    /// The parts of `save` and `commit` in which joined members take part, after `update_joined_members`.
    Task<> save_together(std::filesystem::path folder, SaveOptions options);
    Task<> commit_together(std::int64_t step);

private:
    void require_between_steps(std::string_view function) const;
    std::string missing_state() const { return context_.adapter != nullptr ? context_.adapter->missing_state() : ""; }
    void require_whole_commit() const;
    void take_new_values();
    void resume_at(std::int64_t step);
    Task<> receive_fragment();

    TrainerContext& context_;
    Stepper& stepper_;
    std::optional<Checkpoint> checkpoint_;
    Commit commit_;
};

}  // namespace tutti::train::detail
