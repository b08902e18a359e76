#pragma once

#include <functional>
#include <memory>
#include <vector>

#include "checker.hpp"
#include "remote_reads.hpp"
#include "transport/transport.hpp"
#include "zero_copy.hpp"

namespace tutti::detail::simulation {

/// The transports of all ranks. They keep only what `Transport` promises: frames are late, in order for each pair
/// alone, and arrive whatever has become of their operation or their sender.
class Network {
public:
    Network(const Scenario& scenario, Timeline& timeline, Checker& checker, std::function<void(int, Time)> wake);
    ~Network();

    /// By rail.
    std::vector<Transport*> transports(int rank, int peer);

    /// Of its frames that are on their way to other hosts, only the first few may arrive.
    void end_process(int rank);

    void set_frozen(int rank, bool is_frozen) { is_halted_[rank] = is_frozen; }

    /// Nothing passes between the two any more. They are on different hosts.
    void partition(int one, int other);

private:
    class Port;

    struct Frame {
        Time arrival;
        FrameHeader header;
        std::vector<std::byte> payload;
    };

    /// One direction of a connection, and what its sender knows of it.
    struct Wire {
        std::vector<Frame> frames;
        Time breaks = never;  ///< When the sender is told.
        bool is_partitioned = false;
        bool is_dropped = false;
        bool awaits_echo = false;
        bool has_refused = false;
        bool is_asked = false;  ///< The receiver is to poll it until it is empty.
    };

    Wire& wire(int rail, int from, int to) { return wires_[(rail * ranks_ + from) * ranks_ + to]; }
    bool are_neighbours(int one, int other) const { return scenario_.hosts[one] == scenario_.hosts[other]; }
    void sever(int rail, int from, int to, std::size_t frames_spared);
    void report_broken_connection(int rail, int from, int to);

    const Scenario& scenario_;
    Timeline& timeline_;
    Checker& checker_;
    std::function<void(int, Time)> wake_;
    Random random_;
    int ranks_;
    std::vector<Wire> wires_;
    SimulatedZeroCopy::Ranges exposed_;
    std::vector<SimulatedRemoteReads::Ranges> exposed_by_rail_;
    std::vector<std::unique_ptr<Port>> ports_;  // for each rank: its host's, then one for each rail
    std::vector<bool> is_halted_;
};

}  // namespace tutti::detail::simulation
