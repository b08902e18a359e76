// Which jobs are joined from code in one run, and what goes wrong with each.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "../timeline.hpp"

namespace tutti::detail::simulation::joins {

/// It concerns the job's `victim`.
enum class Trouble : std::uint8_t {
    none,
    // A further process asks for that rank.
    repeated_rank,
    wrong_key,
    wrong_size,
    // The rank itself has the trouble.
    missing_rank,
    death,
    throwing_store,
    silent_store,
    garbling_store,
};

/// What is at the address of the entry that each store has at first.
enum class Leftover : std::uint8_t { no_entry, free_port, silent_program, other_coordinator };

struct JobPlan {
    int size = 2;
    Trouble trouble = Trouble::none;
    int victim = 1;
    bool stays = false;    ///< Its ranks do not leave once it has started.
    bool follows = false;  ///< It takes over the previous job's store or address. Otherwise it has its own.
    int shift = 0;         ///< Its rank 0 is in this process, and the other ranks in the following ones.
    Time store_delay{};    ///< Of each call.
};

/// One call of `Runtime`'s constructor.
struct Role {
    int job = 0;
    int rank = 0;
    int size = 0;
    int process = 0;
    int place = 0;  ///< Names the store or the address.
    std::string key{};
    Trouble trouble = Trouble::none;
    int after = -1;  ///< The role whose constructor must have returned before this one's is called.
};

struct Plan {
    static Plan of_seed(std::uint64_t seed);

    std::vector<Role> roles() const;
    std::string text() const;

    std::vector<JobPlan> jobs{};
    Leftover leftover = Leftover::no_entry;
    bool has_stores = true;  ///< Otherwise the ranks are given an address.
    std::chrono::milliseconds timeout = 4s;
    Time lateness = 500ms;  ///< In all, so much time may pass while some rank could go on.
};

/// The small plans that the verifier goes through.
std::vector<Plan> plans_to_verify();

}  // namespace tutti::detail::simulation::joins
