#pragma once

#include <tutti/promise.hpp>
#include <tutti/train/elastic.hpp>

#include <optional>

#include "train/elastic/commits.hpp"
#include "train/elastic/next_action.hpp"

namespace tutti::train::detail {

class StateKeeper;

/// One call of the body, on members that do not change.
class Attempt {
public:
    using Body = std::function<Task<>(Elastic&)>;

    /// Nothing but a shrink is ever called on `members`, which becomes the larger set if replacements are admitted.
    Attempt(ProcessSet& members, Commits& commits);

    /// The body is gone when this returns. If it has failed, the other members' bodies soon end too.
    Task<AttemptResult> run(const Body& body);

    const ProcessSet& set() const noexcept { return set_; }

    Task<> restore(StateKeeper& trainer, std::filesystem::path folder);
    Task<std::int64_t> restore(const Checkpoint& state, std::filesystem::path folder);
    Task<> commit_trainer();
    Task<> commit_tensors(std::int64_t step);

private:
    Task<std::optional<std::int64_t>> fill(const Checkpoint& state, std::filesystem::path folder,
                                           std::int64_t first_step);
    Task<> call(const Body& body);
    Task<> watch();
    void end_if_failed();
    Task<> commit(std::int64_t step);
    void end(const AttemptResult& result);

    ProcessSet& members_;
    Commits& commits_;
    ProcessSet set_;      // the body's
    ProcessSet control_;  // for commits, and to tell the others of a failure
    StateKeeper* trainer_ = nullptr;
    bool is_restored_ = false;
    bool is_admitting_ = false;
    std::optional<AttemptResult> result_;
    Promise ended_;
};

}  // namespace tutti::train::detail
