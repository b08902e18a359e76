// What a collective's buffers allow: which chunks a rank has, and which of them are equally long.
#pragma once

#include <span>

#include "unit/schedules/structure.hpp"

namespace tutti::detail {

/// The chunks that `rank` has in `buffer`, the input or the output.
Chunks held_chunks(Place buffer, const Problem& problem, int rank, int chunk_count);

/// Throws a `Rejection` if a rank touches a chunk that it does not have, or moves one to where it may not fit.
void check_buffers(std::span<const Schedule> schedules, const Pairing& sends, const Problem& problem);

}  // namespace tutti::detail
