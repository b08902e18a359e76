#pragma once

#include <set>
#include <string>

namespace tutti::detail::checkpoint {

/// The checkpoints that a run has loaded or begun to write, as far as one member knows. The run may replace those.
struct KnownCheckpoints {
    std::set<std::string> identities;  ///< See `identity_of`.
};

}  // namespace tutti::detail::checkpoint
