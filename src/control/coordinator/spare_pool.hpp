#pragma once

#include <optional>
#include <string>
#include <vector>

#include "control/coordinator/job_membership.hpp"

namespace tutti::detail {

/// Follows the title of an `admit` that waits for more newcomers than can come.
std::string too_few_replacements(int wanted, int possible);

/// The replacements of one generation, from their start-up until a set admits them. Their ranks follow the `size` with
/// which the job started. They are admitted in the order of their ranks, so a set's newcomers are its last members.
class SparePool {
public:
    SparePool(int size, JobMembership& membership)
        : size_(size), membership_(membership), replacements_(membership.size() - size) {}

    bool is_replacement(int rank) const { return rank >= size_; }

    /// Keeps a round of the job's start-up, for the replacements to go through.
    void record(const Offers& round);

    /// Answers with the job's offers of the same round. Returns false if there was none.
    bool exchange_offer(int rank, std::string offer);

    /// From `deadline` on it waits no longer for the replacements before it.
    void make_ready(int rank, ControlTime deadline) { replacements_[rank - size_].deadline = deadline; }

    /// Those that can be admitted now.
    std::vector<int> waiting() const;

    /// How many can be admitted, now or later.
    int potential() const;

    /// One that is not ready, and has held up a later one until that one's deadline.
    std::optional<int> find_overdue(ControlTime now) const;

    ReplacementInfo introduce(int rank) const { return {rank, replacements_[rank - size_].offers}; }

private:
    struct Replacement {
        std::vector<std::string> offers{};
        std::optional<ControlTime> deadline{};  ///< Set once it is ready.
    };

    /// Those that are neither admitted nor gone.
    std::vector<int> candidates() const;

    int size_;
    JobMembership& membership_;
    std::vector<Replacement> replacements_;
    std::vector<Offers> rounds_;
};

}  // namespace tutti::detail
