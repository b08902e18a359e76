#pragma once

#include <vector>

namespace tutti::detail {

/// Deals out the processors that this process may use, and returns each rank's, by the system's numbers. Ranks get
/// neighbouring whole cores if there is a core for each, or else hardware threads. The result is empty if there are too
/// few of those too, if there is nothing to divide, or if the system does not tell.
std::vector<std::vector<unsigned>> share_processors(int ranks);

}  // namespace tutti::detail
