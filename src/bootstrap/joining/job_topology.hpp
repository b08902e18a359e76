#pragma once

#include <map>
#include <string>
#include <vector>

#include "bootstrap/joining/peer_info.hpp"
#include "bootstrap/joining/locality.hpp"

namespace tutti::detail {

/// Works out the ranks' whereabouts from their cards. Whatever an algorithm's choice depends on comes out the same on
/// every rank, whichever replacements it has met.
class Atlas {
public:
    Atlas() = default;

    /// `cards` are those of the ranks with which the job started, and `caches` are theirs.
    Atlas(const std::vector<Card>& cards, const std::vector<Caches>& caches);

    const std::vector<Whereabouts>& first_ranks() const noexcept { return first_ranks_; }
    Whereabouts locate_replacement(const Card& card);

private:
    Whereabouts locate(const Card& card);

    std::map<std::string, bool> crowded_;  // by machine
    std::map<std::string, int> hosts_;
    std::map<std::string, int> networks_;
    std::vector<Whereabouts> first_ranks_;
};

}  // namespace tutti::detail
