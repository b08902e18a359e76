#pragma once

#include <chrono>
#include <optional>
#include <string_view>

#include "bootstrap/joining/join.hpp"

namespace tutti::detail {

/// The start-up's conversation with the coordinator. What it hears besides goes to `Joined::news`. It throws `Error`.
class BootstrapClient {
public:
    BootstrapClient(Joined& joined, const Settings& settings, bool is_replacement);

    /// Sends this rank's offer, and returns everybody's.
    Offers trade(const Message& offer);

    TraceSession join_trace();

    /// For a replacement that is through with its offers.
    Reconfigured await_admission();

    Descriptor await_memory(WakeupSocket& wakeup_socket, std::vector<int> givers);

private:
    using Clock = std::chrono::steady_clock;

    template <class T, class Attempt>
    T await(int descriptor, std::chrono::milliseconds limit, std::string_view what, Attempt attempt);
    void listen();
    void beat();
    void throw_if_lost() const;

    Joined& joined_;
    const Settings& settings_;
    bool is_replacement_;
    std::vector<int> givers_;
    Clock::time_point next_beat_;
    std::optional<Offers> offers_;
    std::optional<Reconfigured> admission_;
    std::optional<TraceAnswer> trace_answer_;
};

}  // namespace tutti::detail
