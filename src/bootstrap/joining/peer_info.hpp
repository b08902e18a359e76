#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "bootstrap/joining/core_share.hpp"
#include "bootstrap/placement.hpp"
#include "bootstrap/settings.hpp"
#include "collectives/algorithms/tuning.hpp"

namespace tutti::detail {

/// Reads the table that the settings name, if any. Throws `Errc::invalid_argument`.
TuningTable load_tuning(const Settings& settings);

CoreClaim own_core_claim(const Settings& settings);

/// Where a rank is. Each number is the lowest world rank there.
struct Location {
    int machine = 0;  ///< Equal for ranks under one kernel.
    int network = 0;  ///< Equal for ranks that have the same loopback interface.
    int host = 0;     ///< Equal for ranks that can share memory, and are meant to.
    bool has_shared_memory = true;

    bool operator==(const Location&) const = default;
};

/// What a rank tells the others about itself when it joins.
struct PeerInfo {
    static PeerInfo of_this_rank(const Settings& settings, const Placement& placement, std::string wakeup_socket,
                                 std::string address);
    static PeerInfo parse(const std::string& text);
    std::string text() const;

    /// For the peer info of rank 0. Throws what `load_tuning` threw there.
    TuningTable read_tuning() const;

    std::string boot_id;                  ///< Empty if it is hidden.
    std::uint64_t network_namespace = 0;  ///< Zero if it is hidden.
    std::string sharing_scope;            ///< Its user and its virtual host. Only ranks with the same share memory.
    std::string wakeup_socket;
    std::string address;              ///< From which it reaches the coordinator, if that is on another host.
    std::vector<std::string> shared;  ///< The values of `shared_settings`.
    bool has_gpu = false;             ///< It may pass device buffers.
    int place = 0;                    ///< Its rank, or the first rank in whose place a replacement comes.
    std::vector<int> cpus;            ///< Those that it may run on.
    CoreClaim claim{};

    // Rank 0 gives its table to all. So hosts need no copy of the file, and a replacement chooses as the others do even
    // if the file has changed since. It joins even without one, or the others would wait for it in vain.
    std::string tuning{};
    std::string tuning_problem{};

    /// A secret from rank 0, new each time the ranks join. The proofs and keys of frames are made from it.
    std::string frame_key{};

    std::string standby{};  ///< As in `Join`.
    Location location{};    ///< Not known until the hosts are probed.
};

}  // namespace tutti::detail
