// What a joining rank meets: its store, and whatever listens at a port.
#pragma once

#include <tutti/store.hpp>

#include <optional>
#include <stdexcept>
#include <string>
#include <utility>

#include "control/coordinator/coordinator.hpp"
#include "plan.hpp"

namespace tutti::detail::simulation::joins {

/// One rank's access to a store's entry. A call has its effect at once, and the rank then stays busy.
class SimulatedStore final : public Store {
public:
    SimulatedStore(std::optional<std::string>& entry, Trouble trouble, Time delay)
        : entry_(entry), trouble_(trouble), delay_(delay) {}

    void set(std::string_view /*key*/, std::string_view value) override {
        if (trouble_ == Trouble::throwing_store) throw std::runtime_error("the store is full");
        busy_ += delay_;
        if (trouble_ != Trouble::silent_store) entry_ = value;
    }

    std::optional<std::string> get(std::string_view /*key*/, std::chrono::milliseconds wait) override {
        if (trouble_ == Trouble::throwing_store) throw std::runtime_error("the store is gone");
        if (trouble_ == Trouble::silent_store || delay_ > wait) {
            busy_ += wait;
            return std::nullopt;
        }
        busy_ += delay_;
        return entry_ && trouble_ == Trouble::garbling_store ? entry_->substr(0, 4) : entry_;
    }

    /// How long the calls since the last of these have taken.
    Time take_busy_time() { return std::exchange(busy_, {}); }

private:
    std::optional<std::string>& entry_;
    Trouble trouble_;
    Time delay_;
    Time busy_{};
};

struct Listener {
    bool is_silent = false;
    std::string key{};
    std::string job{};
    std::optional<Coordinator> coordinator{};  ///< Absent in a program that is no part of the run.
    std::uint64_t history = 0;                 ///< A digest of the coordinator's events.
};

}  // namespace tutti::detail::simulation::joins
