#include "cli/bench/comparison.hpp"

#include <algorithm>
#include <optional>

namespace tutti::detail {

namespace {

constexpr double round_margin = 1.03;  // an alternative loses a round in which it gains less
constexpr double clear_gain = 1.1;
constexpr double near_tie = 1.05;

/// Calls of up to this many bytes cost the same.
constexpr std::size_t tiny_call = 64;

double median_of(std::vector<double> values) {
    if (values.empty()) return 0;
    std::ranges::sort(values);
    return values[(values.size() - 1) / 2];
}

/// Of two equally fast algorithms, one gets by with so few losses in less than one comparison of a hundred.
int losses_allowed(int rounds) { return std::min((rounds - Comparison::least_rounds) / 4, Comparison::most_losses); }

/// For a collective that has one algorithm at all sizes. It must win at half of them, and clearly lose at none.
std::optional<TunedRule> rule_for_all_sizes(std::span<const Comparison> comparisons) {
    std::optional<TunedRule> best;
    for (const Algorithm& algorithm : algorithms()) {
        const auto gain = [&](const Comparison& comparison) { return comparison.gain_of(algorithm); };
        const auto wins =
            std::ranges::count_if(comparisons, [&](const auto& each) { return each.is_won_by(algorithm); });
        if (wins == 0 || 2 * wins < std::ssize(comparisons)) continue;
        const double least = gain(*std::ranges::min_element(comparisons, {}, gain));
        if (least * clear_gain < 1 || (best && best->least_gain >= least)) continue;
        best = {{&algorithm}, least, gain(*std::ranges::max_element(comparisons, {}, gain))};
    }
    return best;
}

}  // namespace

Comparison::Comparison(std::size_t bytes, const Algorithm& built_in, std::span<const Algorithm* const> alternatives)
    : bytes_(bytes), built_in_(&built_in) {
    for (const Algorithm* algorithm : alternatives) alternatives_.push_back({algorithm});
}

std::vector<const Algorithm*> Comparison::candidates() const {
    std::vector candidates{built_in_};
    for (const Alternative& alternative : alternatives_) {
        if (alternative.losses <= most_losses) candidates.push_back(alternative.algorithm);
    }
    if (candidates.size() == 1 || std::ssize(seconds_) == most_rounds) candidates.clear();
    return candidates;
}

void Comparison::add_round(std::span<const double> seconds) {
    seconds_.push_back(seconds.front());
    std::size_t turn = 0;
    for (Alternative& alternative : alternatives_) {
        if (alternative.losses > most_losses) continue;
        if (alternative.gains.emplace_back(seconds.front() / seconds[++turn]) < round_margin) ++alternative.losses;
    }
}

bool Comparison::is_decided() const { return std::ssize(seconds_) >= least_rounds || candidates().empty(); }

double Comparison::seconds() const { return median_of(seconds_); }

double Comparison::gain_of(const Algorithm& algorithm) const {
    if (&algorithm == built_in_) return 1;
    const auto found = std::ranges::find(alternatives_, &algorithm, &Alternative::algorithm);
    return found != alternatives_.end() ? median_of(found->gains) : 0;
}

bool Comparison::is_won_by(const Algorithm& algorithm) const {
    const auto found = std::ranges::find(alternatives_, &algorithm, &Alternative::algorithm);
    if (found == alternatives_.end()) return false;
    const int rounds = static_cast<int>(found->gains.size());
    return rounds >= least_rounds && found->losses <= losses_allowed(rounds) && gain_of(algorithm) >= clear_gain;
}

const Algorithm* Comparison::winner(const Algorithm* preferred) const {
    const Algorithm* best = nullptr;
    double best_merit = 0;
    for (const Alternative& alternative : alternatives_) {
        const double merit = gain_of(*alternative.algorithm) * (alternative.algorithm == preferred ? near_tie : 1);
        if (!is_won_by(*alternative.algorithm) || merit <= best_merit) continue;
        best = alternative.algorithm;
        best_merit = merit;
    }
    return best;
}

std::vector<TunedRule> tuned_rules_of(std::span<const Comparison> comparisons, bool is_open_ended) {
    std::vector<TunedRule> tuned_rules;
    if (comparisons.empty()) return tuned_rules;
    if (ignores_size(comparisons.front().built_in().collective)) {
        if (const auto tuned = rule_for_all_sizes(comparisons)) tuned_rules.push_back(*tuned);
        return tuned_rules;
    }
    const std::size_t first = comparisons.front().bytes();
    std::size_t from = first <= tiny_call ? 0 : first - first / 4;
    const Algorithm* previous = nullptr;
    for (std::size_t index = 0; index < comparisons.size(); ++index) {
        const Comparison& comparison = comparisons[index];
        const std::size_t bytes = comparison.bytes();
        const bool is_last = index + 1 == comparisons.size();
        const std::size_t next = is_last ? 2 * bytes : comparisons[index + 1].bytes();
        const std::size_t below = is_last && is_open_ended ? no_size_limit : bytes + (next - bytes + 1) / 2;
        const Algorithm* const winner = comparison.winner(previous);
        if (winner != nullptr) {
            const double gain = comparison.gain_of(*winner);
            if (winner != previous) tuned_rules.push_back({{winner, from}, gain, gain});
            TunedRule& tuned = tuned_rules.back();
            tuned.rule.below = below;
            tuned.least_gain = std::min(tuned.least_gain, gain);
            tuned.most_gain = std::max(tuned.most_gain, gain);
        }
        previous = winner;
        from = below;
    }
    return tuned_rules;
}

}  // namespace tutti::detail
