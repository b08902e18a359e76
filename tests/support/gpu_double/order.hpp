// Finds two ranks that launch the operations they share in different orders, on whichever communicators. Only
// launches on streams of one priority are compared.
#pragma once

#include <map>

#include "message.hpp"
#include "rendezvous.hpp"

namespace tutti::gpu_double {

/// Pairs the launches that two ranks make on one communicator.
class LaunchOrder {
public:
    LaunchOrder(const Card& own, const Card& peer) : own_(own), peer_(peer) {}

    void note_own(const Header& launch);
    void note_peers(const Header& launch);

    /// Whether the peer has matched all of this rank's launches.
    bool has_peer_caught_up() const;

private:
    struct Unpaired {
        std::deque<Header> own;
        std::deque<Header> peers;
    };

    void pair_up(Unpaired& kernels) const;

    Card own_;
    Card peer_;
    std::map<Channel, Unpaired> unpaired_;
};

}  // namespace tutti::gpu_double
