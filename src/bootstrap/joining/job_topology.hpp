#pragma once

#include <map>
#include <vector>

#include "bootstrap/joining/locality.hpp"
#include "bootstrap/joining/peer_info.hpp"

namespace tutti::detail {

/// Works out the ranks' locality from their peer info. Whatever an algorithm's choice depends on comes out the same on
/// every rank, whichever replacements it has met.
class JobTopology {
public:
    JobTopology() = default;

    /// `infos` are those of the ranks with which the job started, and `caches` are theirs.
    JobTopology(const std::vector<PeerInfo>& infos, const std::vector<Caches>& caches);

    const std::vector<Locality>& first_ranks() const noexcept { return first_ranks_; }
    Locality add_replacement(const PeerInfo& info);

private:
    Locality locate(const PeerInfo& info);

    std::map<int, bool> oversubscribed_;  // by machine
    std::map<int, int> hosts_;
    std::map<int, int> networks_;
    std::vector<Locality> first_ranks_;
};

}  // namespace tutti::detail
