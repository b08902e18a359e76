#include "order.hpp"

#include <algorithm>
#include <set>
#include <tuple>

namespace tutti::gpu_double {
namespace {

using NumberPair = std::pair<std::uint64_t, std::uint64_t>;

/// For two devices' queues and priorities, the latest pairs of kernels that need each other. Both numbers must rise
/// together.
using PairedKernels = std::map<std::tuple<std::uint64_t, std::uint64_t, int, int>, std::set<NumberPair>>;

constexpr std::size_t remembered_pairs = 4096;

}  // namespace

void LaunchOrder::note_own(const Header& launch) {
    Unpaired& kernels = unpaired_[channel_of(launch.signature.call)];
    kernels.own.push_back(launch);
    pair_up(kernels);
}

void LaunchOrder::note_peers(const Header& launch) {
    Unpaired& kernels = unpaired_[counterpart(channel_of(launch.signature.call))];
    kernels.peers.push_back(launch);
    pair_up(kernels);
}

bool LaunchOrder::has_peer_caught_up() const {
    return std::ranges::all_of(unpaired_, [](const auto& entry) { return entry.second.own.empty(); });
}

void LaunchOrder::pair_up(Unpaired& kernels) const {
    if (kernels.own.empty() || kernels.peers.empty()) return;
    const Header own = kernels.own.front();
    const Header peers = kernels.peers.front();
    const NumberPair pair{own.kernel, peers.kernel};
    kernels.own.pop_front();
    kernels.peers.pop_front();

    auto& known = the<PairedKernels>()[{own_.queue, peer_.queue, own.priority, peers.priority}];
    const auto next = known.lower_bound(pair);
    if ((next != known.end() && next->second < pair.second) ||
        (next != known.begin() && std::prev(next)->second > pair.second)) {
        if (state().settings.tolerate_disagreement) return;
        fault("ranks " + std::to_string(own_.rank) + " and " + std::to_string(peer_.rank) +
              " of a communicator launch their operations in different orders");
    }
    known.insert(pair);
    if (known.size() > remembered_pairs) known.erase(known.begin());
}

}  // namespace tutti::gpu_double
