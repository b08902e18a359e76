#pragma once

#include <functional>
#include <map>
#include <memory>
#include <set>
#include <utility>
#include <vector>

#include "scenario.hpp"

namespace tutti::detail::simulation {

/// The control plane's streams between processes. A process is a rank, or the `launcher`. A stream keeps its order, and
/// waits out a partition or a frozen reader.
class Sockets {
public:
    static constexpr int launcher = -1;

    /// One direction of a connection.
    struct Stream {
        int from = 0;
        int to = 0;
        Time last_arrival{};
        bool is_closed = false;
        bool is_reset = false;  ///< What is still on its way is lost.
    };

    Sockets(const Scenario& scenario, Timeline& timeline)
        : scenario_(scenario), timeline_(timeline), random_(mix(scenario.seed, 's')) {}

    /// `arrive` runs in the receiving process, unless that has ended.
    void write(const std::shared_ptr<Stream>& stream, std::function<void()> arrive);

    /// The reader sees the end after the data. Across a partition it may get a reset in place of that data.
    void close(const std::shared_ptr<Stream>& stream, std::function<void()> arrive);

    /// `arrive` runs in the receiver's kernel, whatever has become of the process.
    void signal_kernel(const std::shared_ptr<Stream>& stream, std::function<void()> arrive);

    /// Runs `action` as soon as the process runs.
    void run_in(int process, std::function<void()> action);

    void set_frozen(int process, bool is_frozen);
    void end(int process) { ended_.insert(process); }
    bool has_ended(int process) const { return ended_.contains(process); }

    int host_of(int process) const {
        return process == launcher ? scenario_.launchers_host() : scenario_.hosts[process];
    }

    /// Nothing more passes between the two hosts, and neither is told.
    void cut(int host, int other) { cuts_.insert(std::minmax(host, other)); }
    void heal();

private:
    bool is_cut(const Stream& stream) const {
        return cuts_.contains(std::minmax({host_of(stream.from), host_of(stream.to)}));
    }

    const Scenario& scenario_;
    Timeline& timeline_;
    Random random_;
    std::set<std::pair<int, int>> cuts_;
    std::vector<std::pair<std::shared_ptr<Stream>, std::function<void()>>> held_;
    std::map<int, std::vector<std::function<void()>>> frozen_;  // with what waits for each
    std::set<int> ended_;
};

}  // namespace tutti::detail::simulation
