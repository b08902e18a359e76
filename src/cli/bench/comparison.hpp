// Decides which algorithm wins at a size, and which rules follow from the winners.
#pragma once

#include <cstddef>
#include <span>
#include <vector>

#include "collectives/algorithms/tuning.hpp"

namespace tutti::detail {

/// The algorithms of one collective at one size. A machine's speed drifts, so the others are compared with the built-in
/// choice only within a round, in which each has one turn.
class Comparison {
public:
    static constexpr int least_rounds = 7;  ///< Fewer can show no winner.
    static constexpr int most_rounds = 15;
    static constexpr int most_losses = 2;

    /// `bytes` is the size as `select_algorithm` gets it.
    Comparison(std::size_t bytes, const Algorithm& built_in, std::span<const Algorithm* const> alternatives);

    std::size_t bytes() const noexcept { return bytes_; }
    const Algorithm& built_in() const noexcept { return *built_in_; }

    /// Those that have a turn in the next round, the built-in one first. Empty once the comparison is over.
    std::vector<const Algorithm*> candidates() const;

    /// The seconds that a call took each of the `candidates`.
    void add_round(std::span<const double> seconds);

    /// Whether the rounds so far are enough to tell if there is a winner.
    bool is_decided() const;

    /// The median, for one call of the built-in choice.
    double seconds() const;

    /// How many times as fast as the built-in choice it was, in the median. Zero if it had no turn.
    double gain_of(const Algorithm& algorithm) const;

    /// Whether it beats the built-in choice by clearly more than noise.
    bool is_won_by(const Algorithm& algorithm) const;

    /// Null if the built-in choice stands. `preferred`, if it wins too, is chosen over one that is hardly faster.
    const Algorithm* winner(const Algorithm* preferred = nullptr) const;

private:
    struct Alternative {
        const Algorithm* algorithm;
        std::vector<double> gains{};
        int losses = 0;
    };

    std::size_t bytes_;
    const Algorithm* built_in_;
    std::vector<double> seconds_;
    std::vector<Alternative> alternatives_;
};

struct TunedRule {
    TuningRule rule;
    double least_gain = 0;
    double most_gain = 0;
};

/// The rules for one collective, from its comparisons by ascending size. With `is_open_ended`, the last one stands for
/// all larger sizes too.
std::vector<TunedRule> tuned_rules_of(std::span<const Comparison> comparisons, bool is_open_ended);

}  // namespace tutti::detail
