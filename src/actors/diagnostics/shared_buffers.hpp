#pragma once

#include "actors/sets/set_actor.hpp"

namespace tutti::detail {

/// Warns, once for a rank, if `operation` has a buffer that still belongs to an earlier collective of `set`. Whether
/// that shows depends on timing, so it fails nothing.
void warn_of_shared_buffer(RankContext& context, SetActor& set, const Operation& operation);

}  // namespace tutti::detail
