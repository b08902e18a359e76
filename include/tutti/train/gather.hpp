#pragma once

#include <tutti/buffer.hpp>
#include <tutti/export.hpp>
#include <tutti/process_set.hpp>
#include <tutti/task.hpp>

namespace tutti::train {

/// The backward pass of `set.allgather(in, out)` and of `set.allgather_ragged`: sums the members' gradients with
/// respect to `out`, and writes to `in_gradient` the part of that sum where this member's `in` lay.
///
/// The buffers have the sizes of `out` and `in` and one floating type, and do not overlap. They may be on the host or
/// on a device, and their shapes are ignored. Sizes or types that do not fit on any member are `Errc::invalid_argument`
/// on all, and do not fail the set.
///
/// It is a collective of several steps: from its start to its end, call no other collective on the set.
TUTTI_API Task<> allgather_backward(ProcessSet set, ConstBuffer out_gradient, Buffer in_gradient);

}  // namespace tutti::train
