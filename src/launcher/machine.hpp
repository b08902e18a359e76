// Which of a job's hosts this machine is.
#pragma once

#include <cstddef>
#include <span>
#include <string>

#include "launcher/rank_mapping.hpp"

namespace tutti::detail {

/// Whether `name` is "localhost", this machine's name, or one of its addresses. DNS is not asked, since ssh may have a
/// meaning of its own for a name.
bool is_this_machine(const std::string& name);

/// For a launcher that must be one of `hosts`: it asks DNS if the names do not tell. Throws `Errc::invalid_argument`
/// unless there is exactly one.
std::size_t find_this_machine(std::span<const Host> hosts);

}  // namespace tutti::detail
