// An aborted kernel sends junk, over which its peers' kernels may end as if all were well, and so may kernels that do
// not match. So a launched collective succeeds only once all members have said that they made the same call, and that
// their kernels ended well. They say it for all of a lane's kernels that have ended, in one small allreduce.
#pragma once

#include "device/set_devices.hpp"

namespace tutti::detail::gpu {

/// For the operation that is first on `runner`, and whose kernel has ended and is the first that `lane` has not
/// confirmed. Returns when that is confirmed, with as many later ones as have ended everywhere.
Coroutine confirm_batch(SetDevices& set, SetDevices::LaneQueue& lane, StepRunner& runner);

}  // namespace tutti::detail::gpu
