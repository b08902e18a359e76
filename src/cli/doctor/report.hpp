#pragma once

#include <span>
#include <string>

#include "cli/doctor/findings.hpp"

namespace tutti::detail::doctor {

std::string report(const Examination& job, std::span<const Finding> findings);

}  // namespace tutti::detail::doctor
