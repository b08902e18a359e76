// A fiber is one of several tasks that run side by side, together with the tasks that it awaits. A call on a set tells
// the other members its fiber, so that they notice if they pair the calls of two different tasks.
#pragma once

#include <tutti/detail/standard.hpp>
#include <tutti/export.hpp>

#include <array>
#include <cstddef>
#include <cstdint>
#include <source_location>

namespace tutti::detail {

class Fiber;
class SetHandle;
class FiberGroup;

TUTTI_API std::uint64_t id_of(const SetHandle& set) noexcept;

/// What is known of a task before it runs.
struct TaskOrigin {
    void add(const SetHandle& set) noexcept {
        if (set_count < sets.size()) sets[set_count++] = id_of(set);
    }

    std::source_location where;
    std::array<std::uint64_t, 4> sets{};  ///< The identities of the first among its arguments.
    std::size_t set_count = 0;
};

/// Says which fiber this thread runs. Null is none.
TUTTI_API void set_running(Fiber* fiber) noexcept;

/// Adds a task to those of one `when_all`. The first makes `group`, within the fiber that this thread runs.
TUTTI_API std::shared_ptr<Fiber> add_fiber(std::shared_ptr<FiberGroup>& group, const TaskOrigin& origin);

}  // namespace tutti::detail
