// The two ways to choose the order of a run's events. Each returns the first violation that it finds, or nothing.
#pragma once

#include <cstdint>
#include <string>

#include "plan.hpp"

namespace tutti::detail::simulation::joins {

/// One order, and times to the microsecond, as `seed` decides.
std::string simulate(const Plan& plan, std::uint64_t seed, bool logs);

/// Every order, with time in steps of half a second. It prints the events that lead to a violation.
std::string verify(const Plan& plan);

}  // namespace tutti::detail::simulation::joins
