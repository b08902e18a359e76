// Where each rank runs, and how it is told so.
#pragma once

#include <optional>
#include <span>
#include <string>
#include <vector>

#include "launcher/binding.hpp"
#include "launcher/job.hpp"
#include "launcher/output.hpp"

namespace tutti::detail {

struct Host {
    std::string name{};
    std::vector<int> ranks{};  ///< Ascending.
};

/// Fills the job's slots in order. Hosts come in the order of their first ranks, and those without a rank are left out.
/// Throws `Errc::invalid_argument` if the job's size or hosts are unusable.
std::vector<Host> place(const Job& job);

/// One machine's part of a job.
struct HostAssignment {
    int job_size = 0;
    std::vector<int> ranks{};
    std::vector<std::string> command{};
    std::vector<std::string> variables{};
    std::vector<int> virtual_hosts{};
    bool bind = true;
    OutputOptions output_options{};
};

struct RankSlot {
    int rank = 0;
    int local_rank = 0;
    std::optional<int> virtual_host{};
    Processors processors{};  ///< To bind the rank to. Empty leaves it unbound.
    std::optional<int> replaces{};
};

/// A new rank in the place of one that has failed.
struct Replacement {
    int rank = 0;
    int replaces = 0;  ///< One of the ranks that the job started with.
    int index = 0;     ///< Of that rank in its machine's assignment.
};

/// Gives each rank of the assignment a slot on this machine. `processors` has an entry for each of them, or none.
std::vector<RankSlot> slots_for(const HostAssignment& assignment, std::span<const Processors> processors);

/// The slot of the rank that it replaces. If that was on another machine, it shares the processors of one of `slots`.
RankSlot slot_for(const Replacement& replacement, const std::vector<RankSlot>& slots);

/// This process's environment, as "NAME=value".
std::vector<std::string> own_environment();

/// Puts "NAME=value" into this process's environment.
void set_variable(const std::string& assignment);

/// What the ranks are told of the launcher's coordinator.
struct FirstCoordinator {
    std::string address{};
    int min_ranks = 0;  ///< If above zero, a rank takes over when it is lost, and enforces this.
};

/// This process's environment, with the variables that tell a rank its place.
std::vector<std::string> environment_for(const RankSlot& slot, int size, const FirstCoordinator& coordinator);

}  // namespace tutti::detail
