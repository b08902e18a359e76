// What every trainer does before it trains.
#pragma once

#include "dataset.hpp"
#include "flags.hpp"

#include <tutti/tutti.hpp>

namespace example {

using Trainer = tutti::Task<>(tutti::ProcessSet world, const Flags& flags, const Data& data);

/// Reads the flags and the data, divides the cores among the ranks, then runs `trainer`. Returns the exit status. A bad
/// flag or file ends every rank, and rank 0 alone says why.
tutti::Task<int> run_trainer(tutti::ProcessSet world, Trainer* trainer, int argc, char** argv);

}  // namespace example
