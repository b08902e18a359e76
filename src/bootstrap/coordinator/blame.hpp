#pragma once

#include <optional>
#include <vector>

#include "bootstrap/messages.hpp"

namespace tutti::detail {

/// Remembers what went wrong first, so that the launcher can tell a cause from its victims.
class Blame {
public:
    explicit Blame(int size) : marks_(size) {}

    /// `rank` caused trouble, or was lost. A rank that is a suspect already keeps its place.
    void suspect(int rank) { add(rank, Mark::trouble); }

    /// Leaving early fails the others too, but is forgotten if the rank joins again.
    void left(int rank) { add(rank, Mark::left); }

    void joined(int rank) {
        if (marks_[rank] != Mark::left) return;
        marks_[rank] = Mark::none;
        std::erase(suspects_, rank);
    }

    void record(const Fault& fault) {
        if (!first_fault_) first_fault_ = fault;
    }

    const std::vector<int>& suspects() const { return suspects_; }
    const std::optional<Fault>& first_fault() const { return first_fault_; }

private:
    enum class Mark { none, left, trouble };

    void add(int rank, Mark mark) {
        if (marks_[rank] != Mark::none) return;
        marks_[rank] = mark;
        suspects_.push_back(rank);
    }

    std::vector<Mark> marks_;
    std::vector<int> suspects_;
    std::optional<Fault> first_fault_;
};

}  // namespace tutti::detail
