// Completions that finish with another one. That may be of another rank of this process, and so under another engine
// lock. No thread takes two such locks, so the news then goes by way of a callback thread.
#pragma once

#include <tutti/future.hpp>

#include <cstddef>
#include <span>

#include "actors/runtime/scheduler.hpp"

namespace tutti::detail {

/// Finishes with the first of `members` that does, and writes its position to `index`. Null members are skipped. At
/// least one is not null, and those have not finished, or only just. The result refers to none of them.
Future<> follow_first(std::span<Completion* const> members, std::size_t& index);

/// The same for a member that needs no waiting. Its scheduler may be gone.
Future<> follow_finished(Completion& member);

/// Stands in for `original` on `scheduler`, so that a coroutine on that scheduler's loop can await it. `original` has
/// not finished, or only just. It is left as it was if this throws.
Future<> relay(Future<>& original, Scheduler& scheduler);

}  // namespace tutti::detail
