#pragma once

#include <cstdio>

#include "cli/bench/sweep.hpp"

namespace tutti::detail {

enum class ReportStyle { table, csv };

/// Runs `sweep` and has rank 0 print it to `stream`. Its value is the exit status: 1 if any element was wrong.
Task<int> report_sweep(ProcessSet set, const Sweep& sweep, ReportStyle style, std::FILE* stream);

}  // namespace tutti::detail
