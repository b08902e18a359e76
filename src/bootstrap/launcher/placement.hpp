// Where each rank runs, and how it is told so.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "bootstrap/launcher/launch.hpp"

namespace tutti::detail {

struct Seat {
    int rank = 0;
    int local_rank = 0;
    std::optional<int> virtual_host{};
    std::vector<unsigned> processors{};  ///< To bind the rank to. Empty leaves it unbound.
};

/// The seats by rank. Throws `Errc::invalid_argument` if the job's size or hosts are unusable.
std::vector<Seat> place(const Job& job);

/// This process's environment, as "NAME=value", with the variables that tell a rank its place.
std::vector<std::string> environment_for(const Seat& seat, int size, const std::string& coordinator);

}  // namespace tutti::detail
