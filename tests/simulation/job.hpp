#pragma once

#include <memory>
#include <vector>

#include "network.hpp"
#include "server.hpp"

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

    /// Counts a step of a process, and kills it if its death is timed for that one.
    bool survives_step(int process);
    bool has_reached_timed_death() const { return scenario.timed_death && steps_ > scenario.timed_death->turn; }

    void on_ended(int rank);
    Server& standby_of(int rank);

    const Scenario& scenario;
    Timeline timeline;
    Checker checker;
    Network network;
    Sockets sockets;
    Server first_coordinator;

private:
    bool has_started() const;
    void kill(int rank);
    void kill_first_host();
    void freeze(int rank, Time span);
    void cut_off_host();
    void add_fault(int more);
    void partition_hosts();
    void cut_from_coordinator();

    Random random_;
    std::vector<std::unique_ptr<Node>> nodes_;
    int deaths_ = 0;
    int steps_ = 0;
    bool has_second_disruption_ = false;
};

}  // namespace tutti::detail::simulation
