// Ranks as forked processes.
#pragma once

#include "networks.hpp"
#include "peer.hpp"

#include <functional>
#include <string>
#include <vector>

namespace tutti::test {

struct Board;

/// What a forked rank knows of its job.
class Process {
public:
    Process(Network& network, Board& board, int rank, int size)
        : network_(network), board_(board), rank_(rank), size_(size) {}

    int rank() const { return rank_; }

    /// Every rank calls it once.
    Peer join();

    /// Ranks wait for one another through a flag that needs no transport.
    void raise_flag();
    bool flag_is_raised() const;

    /// Whether the process of `rank` has ended and been reaped.
    bool has_ended(int rank) const;
    int size() const { return size_; }

private:
    Network& network_;
    Board& board_;
    int rank_;
    int size_;
};

struct Outcome {
    std::vector<int> statuses;  ///< By rank, as a shell gives them: 128 plus the signal, for one that was killed.
    std::string standard_output;
    std::string standard_error;  ///< Includes the exception that ended a rank.
};

/// Runs `body` in each of `size` processes, and waits for them all. Ranks other than 0 are reaped first.
Outcome run_processes(Network& network, int size, const std::function<void(Process&)>& body);

}  // namespace tutti::test
