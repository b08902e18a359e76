#pragma once

#include <map>

#include "control/coordinator/failures.hpp"

namespace tutti::detail {

/// Finds device operations that wait for each other because ranks call their sets in different orders.
class Orders {
public:
    explicit Orders(Failures& failures) : failures_(failures) {}

    void note(int rank, Order order, CoordinatorTime now);

    /// Fails the sets of a circle, if the recent reports have one.
    void tick(CoordinatorTime now);

    struct Report {
        Order order;
        CoordinatorTime time;
    };

private:
    Failures& failures_;
    std::map<int, Report> reports_;  // each rank's last
    bool has_news_ = false;
};

}  // namespace tutti::detail
