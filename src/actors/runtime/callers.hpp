#pragma once

#include <tutti/detail/call.hpp>

#include <atomic>
#include <cstdint>
#include <map>
#include <memory>
#include <mutex>
#include <optional>
#include <tuple>
#include <vector>

#include "actors/runtime/fiber.hpp"
#include "collectives/operations/signature.hpp"
#include "transport/messaging/digest.hpp"

namespace tutti::detail {

/// The tasks that have lately made calls of one kind. Tasks that make no call do not count, since one rank may have
/// such tasks and another not.
class RecentCallers {
public:
    /// Notes a call by the running task, and returns how many recent callers are listed after it in their `when_all`.
    /// That is zero for tasks that call in the order of the list, just as for one task that makes all those calls.
    /// Empty if the previous caller did not run beside this one.
    std::optional<std::uint64_t> note_call();

private:
    std::vector<std::shared_ptr<const FiberPath>> paths_;  // the latest comes last
};

/// Watches which tasks and threads use one set. Their calls look alike, so members that take them in different orders
/// would mix their data. Each call gets a `CallerMark`, which the members compare. Any thread may call this.
class Callers {
public:
    /// `inherited` is the mark of the call that made the set. It goes with the set's first collective and its
    /// messages, since members that make two sets in opposite orders have exchanged them.
    Callers(SetId set, bool is_whole_job, CallerMark inherited) noexcept
        : set_(set), is_whole_job_(is_whole_job), inherited_(inherited) {}

    /// Whether this thread made the last call too, which had no mark, and no tasks run side by side. This call then has
    /// none either.
    bool are_as_before() const noexcept {
        return this_thread() + Fiber::count() == unmarked_thread_.load(std::memory_order_relaxed);
    }

    /// `last` is the set's last collective, or null.
    CallerMark mark_call(const Call& call, const Signature* last);

    /// For a `subset` or a `duplicate`. Ranks pair the children of one `family` in the order of creation.
    CallerMark mark_child(std::uint64_t family, bool has_all_members);

    /// For a child that does not depend on any order.
    CallerMark inherited() const noexcept { return inherited_; }

    bool is_whole_job() const noexcept { return is_whole_job_; }

private:
    /// Two threads' pointers are far apart, so adding a count of fibers to one never gives the other.
    static std::uintptr_t this_thread() noexcept {
        return reinterpret_cast<std::uintptr_t>(__builtin_thread_pointer());
    }

    CallerMark mark_collective(const Call& call, const Signature* last);
    CallerMark mark_message(const Call& call);
    std::optional<CallerLabel> label_of_task() const;

    SetId set_;
    bool is_whole_job_;
    CallerMark inherited_;
    std::atomic<std::uintptr_t> unmarked_thread_ = 0;

    std::mutex mutex_;
    std::uintptr_t last_thread_ = 0;  // the last to call a collective
    RecentCallers last_of_collectives_;
    std::map<std::tuple<bool, int, int>, RecentCallers> last_of_messages_;  // by direction, peer and tag
    std::map<std::uint64_t, RecentCallers> last_of_children_;
};

}  // namespace tutti::detail
