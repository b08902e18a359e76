#pragma once

#include <tutti/runtime.hpp>

namespace tutti::detail {

class Process;

/// Lets `exit(0)`, which destroys no local, leave the job that `runtime` has just joined as `process`.
void watch_for_exit(const Runtime* runtime, Process& process);

}  // namespace tutti::detail
