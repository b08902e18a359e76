#pragma once

#include <memory>
#include <vector>

#include "control.hpp"
#include "network.hpp"

namespace tutti::detail::simulation {

class Node;

/// One run of a scenario. It plays the launcher, and brings about the disruptions that come from outside a program.
class Job {
public:
    Job(const Scenario& chosen, bool logs);
    ~Job();

    /// Returns the first broken promise, or nothing.
    std::string run();

    /// The victim has reached the trigger.
    void inject();

    /// `rank` is calling `shrink`.
    void on_shrink(int rank);

    void kill(int rank);
    int deaths() const { return deaths_; }

    const Scenario& scenario;
    Timeline timeline;
    Checker checker;
    Network network;
    Control control;

private:
    void freeze(int rank);
    void partition_hosts();
    void cut_from_coordinator();

    Random random_;
    std::vector<std::unique_ptr<Node>> nodes_;
    int deaths_ = 0;
    bool has_second_disruption_ = false;
};

}  // namespace tutti::detail::simulation
