// Work that belongs to a rank and goes on beside its program. The runtime implements it for the training library.
#pragma once

#include <tutti/future.hpp>
#include <tutti/process_set.hpp>

#include <functional>

namespace tutti::detail {

/// Runs `work`, which may call `set` with waits that block, on a thread of the pool that has `name`, a literal. Throws
/// `Errc::system` if no thread can be started.
///
/// Nothing cuts the work short: destroying the future waits for it, even during an exception, and so do
/// `Runtime::leave` and `exit(0)`. `leave` throws its error unless the future has, or the error may be due to the loss
/// of a rank that a `shrink` has left out since the work began.
Future<> start_in_background(const ProcessSet& set, const char* name, std::function<void()> work);

}  // namespace tutti::detail
