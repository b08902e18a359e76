// What every trainer does before it trains.
#pragma once

#include "dataset.hpp"
#include "flags.hpp"
#include "opencl_device.hpp"

#include <tutti/train/elastic.hpp>
#include <tutti/tutti.hpp>

#include <memory>
#include <stdexcept>

namespace example {

struct Job {
    tutti::ProcessSet world;
    Flags flags;
    Data data;
    Device device;                             ///< Where this rank keeps its parameters and gradients.
    std::unique_ptr<OpenclDevice> opencl{};    ///< With `Device::opencl`.
    tutti::train::Elastic* elastic = nullptr;  ///< With `--elastic`. Then `world` is its set.
};

/// A mistake that all ranks find alike.
class UsageError : public std::runtime_error {
public:
    using std::runtime_error::runtime_error;
};

using Training = tutti::Task<>(const Job& job);

/// Reads the flags, joins, reads the data, divides the cores among the ranks, then runs `training`. Returns the exit
/// status. A bad flag or data file, or a `UsageError`, ends every rank, and rank 0 alone says why. With
/// `--elastic`, `training` runs again whenever the ranks change.
int run_job(Training* training, const Program& program, int argc, char** argv);

}  // namespace example
