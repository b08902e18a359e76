#pragma once

#include <functional>
#include <vector>

#include "checker.hpp"
#include "control/coordinator/coordinator.hpp"

namespace tutti::detail::simulation {

/// The real coordinator, with the part of its server and a slow link to each rank. A rank is its own client number.
class Control {
public:
    Control(const Scenario& scenario, Timeline& timeline, Checker& checker,
            std::function<void(int, const Message&)> deliver);

    void send(int rank, const Message& message);
    void end_process(int rank);

    /// Nothing more passes in either direction, and neither end is told.
    void cut(int rank) { links_[rank].is_cut = true; }

private:
    struct Line {
        Time last_up{};
        Time last_down{};
        bool is_cut = false;
        bool is_dismissed = false;
    };

    Time next_arrival(Time& last);
    void answer(int rank, const Message& message);
    void apply_effects();

    const Scenario& scenario_;
    Timeline& timeline_;
    Checker& checker_;
    std::function<void(int, const Message&)> deliver_;
    Random random_;
    Coordinator coordinator_;
    std::vector<Line> links_;
    Time next_tick_ = never;
};

}  // namespace tutti::detail::simulation
