#pragma once

#include <cstdint>
#include <map>
#include <span>
#include <utility>
#include <vector>

namespace tutti::detail::summary {

/// One rank's time in an operation.
struct Part {
    int rank = 0;
    double begin = 0;
    double end = 0;
};

struct RankTally {
    double waited = 0;
    std::int64_t came_last = 0;  ///< Or never, to so many operations for which another rank had to wait.
    double caused = 0;           ///< The time for which each other rank waited for it, summed.
};

/// Who kept whom waiting. A stretch counts once, in however many operations it was spent.
class Delays {
public:
    /// Only time that is also in such a stretch is charged: a rank may compute beside an operation.
    void note_wait(const Part& wait) { waits_[wait.rank].emplace_back(wait.begin, wait.end); }

    /// Charges the last to begin with the time that the others spent in the operation until then.
    void charge_last(std::span<const Part> parts);

    /// Charges a rank that never came with all of the others' time.
    void charge_absent(int rank, std::span<const Part> parts);

    /// Its charges, that is.
    void take_over(Delays other);
    void add_to(std::map<int, RankTally>& ranks) &&;

private:
    using Stretches = std::vector<std::pair<double, double>>;

    void charge(int rank, std::span<const Part> parts, double arrival);

    std::map<int, std::int64_t> late_counts_;
    std::map<int, Stretches> waits_;
    std::map<std::pair<int, int>, Stretches> stretches_;  // by the late and the waiting
};

}  // namespace tutti::detail::summary
