#pragma once

#include <tutti/process_set.hpp>
#include <tutti/task.hpp>
#include <tutti/train/trainer.hpp>

#include <cstdint>
#include <optional>
#include <span>
#include <vector>

#include "train/trainer/waiting.hpp"

namespace tutti::train::detail {

/// What a member is about to do that needs the others. With `reduce`, an adapter combines gradients before the step.
enum class Intent : std::uint8_t { follow, step, end_pass, forward, backward, save, commit, reduce };

struct Announcement {
    std::int64_t steps = 0;
    StepReport report{};
    Intent intent = Intent::follow;
    bool has_data = false;     ///< In this step.
    bool has_reduced = false;  ///< The last `reduce` of this step came from its own backward pass.
    bool flag =
        false;  ///< The backward call adds; the pass has reported the classifier's gradient; the save overwrites.
};

/// Tells the members that have joined what the others do. It can travel beside the buckets.
class Announcements {
public:
    explicit Announcements(const ProcessSet& set)
        : set_(set), announcements_(set.members().size()), last_active_(announcements_.size()) {}

    /// Does nothing if it is open.
    void open(const Announcement& own);

    /// Ends the vote, which it opens if need be. Returns the ballot of a member that does not follow, or else `own`.
    /// Throws `Errc::mismatch` if those members differ in their intents. But `reduce` comes before `step`, so members
    /// may differ in their numbers of backward passes.
    Task<Announcement> hold(Announcement own, WaitMode mode);

    /// By rank, after `hold`.
    std::span<const Announcement> announcements() const noexcept { return announcements_; }

    /// The position in `ranks` of the first member that did not follow for longest, or nothing if all are alike in
    /// that.
    std::optional<int> last_active(std::span<const int> ranks) const;
    void forget_activity() noexcept;

private:
    ProcessSet set_;
    Announcement own_;
    std::vector<Announcement> announcements_;
    std::vector<std::int64_t> last_active_;  // by rank, the number of the last vote in which it did not follow
    std::int64_t count_ = 0;
    bool is_open_ = false;
    Future<> gathered_;
};

}  // namespace tutti::train::detail
