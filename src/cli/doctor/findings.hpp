#pragma once

#include <span>
#include <string>
#include <vector>

#include "cli/doctor/links.hpp"

namespace tutti::detail::doctor {

struct Finding {
    enum class Weight : std::uint8_t { problem, advice };

    Weight weight = Weight::problem;
    std::string what{};
    std::string remedy{};
};

struct Examination {
    std::vector<Facts> ranks{};
    std::vector<PairLink> links{};
    bool is_placed_by_user = true;  ///< Otherwise the doctor chose how many ranks there are.
};

/// Problems come first.
std::vector<Finding> diagnose(const Examination& job);

std::string report(const Examination& job, std::span<const Finding> findings);

}  // namespace tutti::detail::doctor
