#include "cli/bench/contest.hpp"

#include <algorithm>
#include <optional>

namespace tutti::detail {

namespace {

constexpr double round_margin = 1.03;  // a challenger loses a round in which it gains less
constexpr double clear_gain = 1.1;
constexpr double near_tie = 1.05;

/// Calls of up to this many bytes cost the same.
constexpr std::size_t tiny_call = 64;

double median_of(std::vector<double> values) {
    if (values.empty()) return 0;
    std::ranges::sort(values);
    return values[(values.size() - 1) / 2];
}

/// Of two equally fast algorithms, one gets by with so few losses in less than one contest of a hundred.
int losses_allowed(int rounds) { return std::min((rounds - Contest::least_rounds) / 4, Contest::most_losses); }

/// For a collective that has one algorithm at all sizes. It must win at half of them, and clearly lose at none.
std::optional<Finding> finding_for_all_sizes(std::span<const Contest> contests) {
    std::optional<Finding> best;
    for (const Algorithm& algorithm : algorithms()) {
        const auto gain = [&](const Contest& contest) { return contest.gain_of(algorithm); };
        const auto wins = std::ranges::count_if(contests, [&](const auto& each) { return each.is_won_by(algorithm); });
        if (wins == 0 || 2 * wins < std::ssize(contests)) continue;
        const double least = gain(*std::ranges::min_element(contests, {}, gain));
        if (least * clear_gain < 1 || (best && best->least_gain >= least)) continue;
        best = {{&algorithm}, least, gain(*std::ranges::max_element(contests, {}, gain))};
    }
    return best;
}

}  // namespace

Contest::Contest(std::size_t bytes, const Algorithm& built_in, std::span<const Algorithm* const> challengers)
    : bytes_(bytes), built_in_(&built_in) {
    for (const Algorithm* algorithm : challengers) challengers_.push_back({algorithm});
}

std::vector<const Algorithm*> Contest::runners() const {
    std::vector runners{built_in_};
    for (const Challenger& challenger : challengers_) {
        if (challenger.losses <= most_losses) runners.push_back(challenger.algorithm);
    }
    if (runners.size() == 1 || std::ssize(seconds_) == most_rounds) runners.clear();
    return runners;
}

void Contest::add_round(std::span<const double> seconds) {
    seconds_.push_back(seconds.front());
    std::size_t turn = 0;
    for (Challenger& challenger : challengers_) {
        if (challenger.losses > most_losses) continue;
        if (challenger.gains.emplace_back(seconds.front() / seconds[++turn]) < round_margin) ++challenger.losses;
    }
}

bool Contest::is_decided() const { return std::ssize(seconds_) >= least_rounds || runners().empty(); }

double Contest::seconds() const { return median_of(seconds_); }

double Contest::gain_of(const Algorithm& algorithm) const {
    if (&algorithm == built_in_) return 1;
    const auto found = std::ranges::find(challengers_, &algorithm, &Challenger::algorithm);
    return found != challengers_.end() ? median_of(found->gains) : 0;
}

bool Contest::is_won_by(const Algorithm& algorithm) const {
    const auto found = std::ranges::find(challengers_, &algorithm, &Challenger::algorithm);
    if (found == challengers_.end()) return false;
    const int rounds = static_cast<int>(found->gains.size());
    return rounds >= least_rounds && found->losses <= losses_allowed(rounds) && gain_of(algorithm) >= clear_gain;
}

const Algorithm* Contest::winner(const Algorithm* favourite) const {
    const Algorithm* best = nullptr;
    double best_merit = 0;
    for (const Challenger& challenger : challengers_) {
        const double merit = gain_of(*challenger.algorithm) * (challenger.algorithm == favourite ? near_tie : 1);
        if (!is_won_by(*challenger.algorithm) || merit <= best_merit) continue;
        best = challenger.algorithm;
        best_merit = merit;
    }
    return best;
}

std::vector<Finding> findings_of(std::span<const Contest> contests, bool is_open_ended) {
    std::vector<Finding> findings;
    if (contests.empty()) return findings;
    if (ignores_size(contests.front().built_in().collective)) {
        if (const auto finding = finding_for_all_sizes(contests)) findings.push_back(*finding);
        return findings;
    }
    const std::size_t first = contests.front().bytes();
    std::size_t from = first <= tiny_call ? 0 : first - first / 4;
    const Algorithm* previous = nullptr;
    for (std::size_t index = 0; index < contests.size(); ++index) {
        const Contest& contest = contests[index];
        const std::size_t bytes = contest.bytes();
        const bool is_last = index + 1 == contests.size();
        const std::size_t next = is_last ? 2 * bytes : contests[index + 1].bytes();
        const std::size_t below = is_last && is_open_ended ? no_size_limit : bytes + (next - bytes + 1) / 2;
        const Algorithm* const winner = contest.winner(previous);
        if (winner != nullptr) {
            const double gain = contest.gain_of(*winner);
            if (winner != previous) findings.push_back({{winner, from}, gain, gain});
            Finding& finding = findings.back();
            finding.rule.below = below;
            finding.least_gain = std::min(finding.least_gain, gain);
            finding.most_gain = std::max(finding.most_gain, gain);
        }
        previous = winner;
        from = below;
    }
    return findings;
}

}  // namespace tutti::detail
