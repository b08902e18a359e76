#pragma once

#include <map>

#include "control/coordinator/failures.hpp"

namespace tutti::detail {

/// Finds device operations that wait for each other because ranks call their sets in different orders.
class CallOrderChecker {
public:
    explicit CallOrderChecker(Failures& failures) : failures_(failures) {}

    void note(int rank, CallOrder order, ControlTime now);

    /// Fails the sets of a cycle, if the recent reports have one.
    void tick(ControlTime now);

    bool empty() const { return reports_.empty(); }

    struct StateReport {
        CallOrder order;
        ControlTime time;
    };

private:
    void check(bool of_high_priority);

    Failures& failures_;
    std::map<int, StateReport> reports_;  // each rank's last
    bool has_new_report_ = false;
};

}  // namespace tutti::detail
