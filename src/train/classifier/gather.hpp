#pragma once

#include <tutti/train/gather.hpp>

#include <cstddef>
#include <vector>

namespace tutti::train::classification {

/// Sums the members' `whole`, and writes to `part` this member's piece of the sum. Rank r's has `counts[r]` elements.
Task<> reduce_scatter_ragged(ProcessSet set, ConstBuffer whole, Buffer part, std::vector<std::size_t> counts);

}  // namespace tutti::train::classification
