// Labels for a rank's concurrent tasks, by which ranks notice that they have paired the calls of different tasks.
#pragma once

#include <tutti/detail/fiber.hpp>
#include <tutti/where.hpp>

#include <atomic>
#include <cstdint>
#include <map>
#include <memory>
#include <mutex>
#include <optional>
#include <vector>

#include "control/messages.hpp"

namespace tutti::detail {

/// Which of several callers of a set makes a call. Two ranks can compare that only if they have the same candidates.
struct CallerLabel {
    std::uint64_t candidates = 0;  ///< A digest of all that may call the set now.
    std::uint64_t caller = 0;
};

/// Where a fiber is among the rank's tasks: its index among each `FiberGroup` from the outermost to its own.
struct FiberPath {
    struct Step {
        std::uint64_t group;
        std::uint64_t index;
    };

    /// Whether `other` is listed after this fiber. Empty if the two do not run side by side.
    std::optional<bool> precedes(const FiberPath& other) const noexcept;

    std::vector<Step> steps;
};

/// The tasks of one `when_all`, or those that a loop has spawned.
///
/// The *candidates* for a set are those that may call it: the tasks that have it among their arguments, and for a set
/// of the whole job those with no set among them. The first set that such a task uses counts as its argument. A smaller
/// set may well be one task's on this rank and another's on the next, as the two ends of an edge in a grid are.
class FiberGroup : public std::enable_shared_from_this<FiberGroup> {
public:
    /// The group of a `when_all` in `parent`, which may be null.
    explicit FiberGroup(std::shared_ptr<Fiber> parent) noexcept;

    /// The group of a loop. The code that spawns its tasks is a candidate too, and a task leaves the group as it ends.
    static std::shared_ptr<FiberGroup> of_spawned_tasks();

    std::shared_ptr<Fiber> add(const TaskOrigin& origin);

    /// Labels a call by `fiber`, or by the spawning code if that is null. Empty if the caller is the only candidate.
    std::optional<CallerLabel> label(Fiber* fiber, SetId set, bool is_whole_job);

    const std::shared_ptr<Fiber>& parent() const noexcept { return parent_; }
    bool are_spawned() const noexcept { return are_spawned_; }

private:
    friend Fiber;

    /// A number of fibers, and the sum of their identities.
    struct Tally {
        std::uint64_t sum = 0;
        std::size_t count = 0;
    };

    void count_in(const Fiber& fiber);
    void count_out(const Fiber& fiber) noexcept;

    const std::shared_ptr<Fiber> parent_;
    const std::uint64_t id_;
    bool are_spawned_ = false;

    std::mutex mutex_;  // an awaitable of the program's may move a task to another thread
    std::uint64_t added_ = 0;
    std::map<std::uint64_t, std::uint64_t> added_of_function_;
    std::map<SetId, Tally> with_set_;
    Tally without_sets_;
};

/// One task of a `FiberGroup`. Ranks identify it by its coroutine function, and by how many tasks of that function the
/// group had before it.
class Fiber : public std::enable_shared_from_this<Fiber> {
public:
    Fiber(std::shared_ptr<FiberGroup> group, const TaskOrigin& origin);
    Fiber(const Fiber&) = delete;
    ~Fiber();

    /// The fiber that this thread runs, or null.
    static Fiber* running() noexcept;

    /// How many fibers the process has.
    static std::uintptr_t count() noexcept { return live_count.load(std::memory_order_relaxed); }

    FiberGroup& group() const noexcept { return *group_; }
    const std::shared_ptr<const FiberPath>& path() const noexcept { return path_; }

private:
    friend FiberGroup;

    static inline std::atomic<std::uintptr_t> live_count = 0;

    std::shared_ptr<FiberGroup> group_;
    std::shared_ptr<const FiberPath> path_;
    std::vector<SetId> sets_;  // under the group's mutex
    std::uint64_t identity_ = 0;
    std::uint64_t number_ = 0;  // the caller in its labels: small, and unique unless the group is very large
};

/// The same on every rank that runs this source line, wherever it was built.
std::uint64_t digest_of(const Where& where) noexcept;

}  // namespace tutti::detail
