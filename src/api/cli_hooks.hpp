// What the `tutti` program needs of the library. It is not installed, and is no part of the API.
#pragma once

#include <tutti/export.hpp>
#include <tutti/process_set.hpp>

#include <string_view>

#include "collectives/algorithms/tuning.hpp"

namespace tutti::cli_hooks {

TUTTI_API const detail::Topology& topology_of(const ProcessSet& set) noexcept;
TUTTI_API detail::SetShape shape_of(const ProcessSet& set);

/// A duplicate on which each collective that has an algorithm of this name uses it, whatever the job's settings.
/// `algorithm` outlives the job.
TUTTI_API ProcessSet duplicate_using(const ProcessSet& set, std::string_view algorithm);

}  // namespace tutti::cli_hooks
