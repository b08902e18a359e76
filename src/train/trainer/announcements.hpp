#pragma once

#include <tutti/process_set.hpp>
#include <tutti/task.hpp>
#include <tutti/train/trainer.hpp>

#include <algorithm>
#include <cstdint>
#include <optional>
#include <span>
#include <vector>

#include "train/common/waiting.hpp"

namespace tutti::train::detail {

/// What a member is about to do that needs the others. With `reduce`, an adapter combines gradients before the step.
enum class Intent : std::uint8_t { join, step, end_pass, forward, backward, save, commit, reduce };

struct Announcement {
    std::int64_t steps = 0;
    StepReport report{};
    std::uint64_t rates = 0;           ///< For `step`, a digest of the learning rates that the members must share.
    std::uint64_t shared_weights = 0;  ///< `OuterSteps::digest`.
    Intent intent = Intent::join;
    bool has_data = false;     ///< In this step.
    bool has_reduced = false;  ///< The last `reduce` of this step came from its own backward pass.

    /// For `backward`, whether it adds. At the end of a pass, whether the sharded
    /// classifier's gradient was reported.
    bool flag = false;
};

/// Before each call that needs all members, every member announces it. That tells joined members what to shadow.
class Announcements {
public:
    Announcements(const ProcessSet& set, std::chrono::milliseconds timeout)
        : set_(set), timeout_(timeout), announcements_(set.members().size()), last_active_(announcements_.size()) {}

    /// Starts the exchange early, so that it travels beside the buckets. Does nothing if it has started.
    void start(const Announcement& own);

    /// Finishes the exchange, and starts it if need be. Throws `Errc::mismatch` if members that have not joined differ
    /// in their intents or rates. But `reduce` comes before `step`, so they may differ in their numbers of passes.
    Task<> exchange(Announcement own, WaitMode mode);

    /// Finishes an exchange that has started, if there is one.
    Task<> finish() {
        if (has_started_) co_await exchange(own_, WaitMode::suspends);
    }

    /// The announcement of a member that has not joined, or else this member's own.
    const Announcement& outcome() const noexcept { return outcome_; }
    std::span<const Announcement> by_rank() const noexcept { return announcements_; }

    bool has_joined_members() const noexcept {
        return std::ranges::count(announcements_, Intent::join, &Announcement::intent) > 0;
    }

    /// The position in `ranks` of the first member that had data longest, or nothing if all had data equally long.
    std::optional<int> last_active(std::span<const int> ranks) const;
    void forget_activity() noexcept { std::ranges::fill(last_active_, 0); }

private:
    ProcessSet set_;
    std::chrono::milliseconds timeout_;
    Announcement own_;
    Announcement outcome_;
    std::vector<Announcement> announcements_;
    std::vector<std::int64_t> last_active_;  // by rank, the number of the last exchange before it joined
    std::int64_t count_ = 0;
    bool has_started_ = false;
    Future<> gathered_;
};

}  // namespace tutti::train::detail
