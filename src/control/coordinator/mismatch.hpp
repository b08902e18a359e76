// Finds where the members of a set first made different calls, and says it in words.
#pragma once

#include <cstdint>
#include <map>
#include <memory>
#include <optional>
#include <span>

#include "control/messages.hpp"

namespace tutti::detail {

/// What is known of one set, by rank. Ranks that did the same may share a record.
using Records = std::map<int, std::shared_ptr<const SetRecord>>;

/// The call of this number, or null if `record` lacks it.
const CallRecord* find_call(const SetRecord& record, std::uint64_t sequence);

/// The failure to announce, if two records differ. Its horizon is the earliest call known to differ. It blames all but
/// the largest group that agrees; of groups of equal size, the one with the lowest rank counts as the larger.
std::optional<SetFailed> find_mismatch(SetId set, std::span<const int> members, const Records& records);

}  // namespace tutti::detail
