#pragma once

#include <tutti/process_set.hpp>
#include <tutti/task.hpp>
#include <tutti/train/trainer.hpp>

#include <cstdint>
#include <span>
#include <vector>

namespace tutti::train::detail {

/// What a member is about to do that needs the others.
enum class Intent : std::uint8_t { follow, step, end_pass, forward, backward, save, commit };

struct Ballot {
    std::int64_t steps = 0;
    StepReport report{};
    Intent intent = Intent::follow;
    bool has_data = false;  ///< In this step.
    bool flag = false;      ///< The backward call adds; or the pass has reported the classifier's gradient.
};

/// Tells the members that have joined what the others do. It can travel beside the buckets.
class Vote {
public:
    explicit Vote(const ProcessSet& set) : set_(set), ballots_(set.members().size()) {}

    /// Does nothing if it is open.
    void open(const Ballot& own);

    /// Ends the vote, which it opens if need be. Returns the ballot of a member that does not follow, or else `own`.
    /// Throws `Errc::mismatch` if those members differ in their intents.
    Task<Ballot> hold(Ballot own);

    /// By rank, after `hold`.
    std::span<const Ballot> ballots() const noexcept { return ballots_; }

private:
    ProcessSet set_;
    Ballot own_;
    std::vector<Ballot> ballots_;
    bool is_open_ = false;
    Future<> gathered_;
};

}  // namespace tutti::train::detail
