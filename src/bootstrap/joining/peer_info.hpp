#pragma once

#include <string>
#include <vector>

#include "bootstrap/placement.hpp"
#include "bootstrap/settings.hpp"
#include "collectives/algorithms/tuning.hpp"

namespace tutti::detail {

/// Reads the table that the settings name, if any. Throws `Errc::invalid_argument`.
TuningTable load_tuning(const Settings& settings);

/// What a rank tells the others about itself when it joins.
struct PeerInfo {
    static PeerInfo of_this_rank(const Settings& settings, const Placement& placement, std::string wakeup_socket,
                                 std::string address);
    static PeerInfo parse(const std::string& text);
    std::string text() const;

    /// For the peer info of rank 0. Throws what `load_tuning` threw there.
    TuningTable read_tuning() const;

    std::string machine;  ///< Equal for ranks under one kernel.
    std::string network;  ///< Equal for ranks that have the same loopback interface.
    std::string host;     ///< Equal for ranks that can share memory, and are meant to.
    std::string wakeup_socket;
    std::string address;              ///< From which it reaches the coordinator, if that is on another host.
    std::vector<std::string> shared;  ///< The values of `shared_settings`.
    bool has_gpu = false;             ///< It may pass device buffers.
    int place = 0;                    ///< Its rank, or the first rank in whose place a replacement comes.
    std::vector<int> cpus;            ///< Those that it may run on.

    // Rank 0 gives its table to all. So hosts need no copy of the file, and a replacement chooses as the others do even
    // if the file has changed since. It joins even without one, or the others would wait for it in vain.
    std::string tuning{};
    std::string tuning_problem{};

    /// A secret from rank 0, new each time the ranks join. The proofs in frames between hosts are made from it.
    std::string frame_key{};
};

}  // namespace tutti::detail
