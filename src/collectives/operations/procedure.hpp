#pragma once

#include <optional>

#include "collectives/engine/arguments.hpp"

namespace tutti::detail {

/// An operation that takes several passes, with local work between them. It copies what it needs of its call.
class Procedure {
public:
    virtual ~Procedure() = default;

    /// Does a bounded piece of local work that is too long for `next`, and returns whether there is more. Before each
    /// `next` it is called until there is none, and the rank's other operations go on in between. It may throw
    /// likewise.
    virtual bool work() { return false; }

    /// Does the work that is due before the next pass and returns that pass, or nothing when the operation is done.
    /// All members return the same sequence of passes, and at least one, which carries the signature. It holds up the
    /// rank's other operations meanwhile. It may throw `BadArgument` or `std::bad_alloc`.
    virtual std::optional<CollectiveArguments> next() = 0;
};

}  // namespace tutti::detail
