// Which processors each rank is bound to.
#pragma once

#include <span>
#include <string>
#include <vector>

#include "base/descriptor.hpp"

namespace tutti::detail {

/// Hardware threads, by the system's numbers.
using Processors = std::vector<unsigned>;

/// The cores that this process may use, with neighbours next to each other. Empty if the system does not tell.
std::vector<Processors> usable_cores();

/// Deals out among a job's ranks those `cores` that no other job is bound to, and keeps later jobs off them while it
/// exists. Ranks get neighbouring whole cores if there is a core for each, or else hardware threads. With too few of
/// those too they are not bound, so that the system can move them to whichever core is idle.
class Binding {
public:
    /// Jobs see each other through locks on `folder`, which need no right to write and end with their process.
    Binding(std::span<const Processors> cores, int ranks, const std::string& folder = "/sys/devices/system/cpu");

    /// By rank. Empty if the ranks are not bound.
    const std::vector<Processors>& shares() const noexcept { return shares_; }

private:
    Descriptor locks_;
    std::vector<Processors> shares_;
};

}  // namespace tutti::detail
