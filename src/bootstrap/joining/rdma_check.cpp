#include "bootstrap/joining/rdma_check.hpp"

#include <algorithm>
#include <chrono>
#include <map>
#include <thread>

#include "base/deadline.hpp"
#include "base/log.hpp"
#include "base/text.hpp"
#include "control/network.hpp"

namespace tutti::detail {

namespace {

constexpr std::chrono::seconds answer_limit{5};

/// No rank sends a frame before all have finished their start-up.
struct PingSink final : FrameSink {
    void on_frame(int /*peer*/, const FrameHeader& /*header*/, std::span<const std::byte> /*payload*/) override {}
    void on_broken(int /*peer*/, std::string_view /*reason*/) override { is_broken = true; }

    bool is_broken = false;
};

/// The rank that has the same place on the next host, so that no rank has many to answer.
int partner_of(std::span<const PeerInfo> infos, int rank) {
    std::map<int, std::vector<int>> hosts;
    for (int other = 0; other < std::ssize(infos); ++other) hosts[infos[other].location.host].push_back(other);
    const auto own = hosts.find(infos[rank].location.host);
    const std::vector<int>& next = (std::next(own) != hosts.end() ? std::next(own) : hosts.begin())->second;
    return next[static_cast<std::size_t>(std::ranges::find(own->second, rank) - own->second.begin()) % next.size()];
}

bool is_answered(Transport& rail, int peer, PingSink& sink) {
    rail.ping(peer);
    for (const Deadline deadline(answer_limit); !deadline.has_passed();) {
        if (rail.poll({}, sink)) continue;
        if (rail.flush()) return !sink.is_broken;
        std::this_thread::sleep_for(std::chrono::microseconds(200));
    }
    return false;
}

}  // namespace

std::vector<int> find_unanswered_ranks(Transport& rail, std::span<const PeerInfo> infos, int rank,
                                       BootstrapClient& client) {
    PingSink sink;
    const bool is_replacement = rank >= std::ssize(infos);
    const bool is_well = is_replacement || is_answered(rail, partner_of(infos, rank), sink);
    const Offers verdicts = client.exchange_while_polling(Offer{is_well ? "answered" : ""}, [&] {
        while (!is_replacement && rail.poll({}, sink)) {
        }
    });
    std::vector<int> unanswered;
    for (int other = 0; other < std::ssize(verdicts.offers); ++other) {
        if (verdicts.offers[other].empty()) unanswered.push_back(other);
    }
    return unanswered;
}

void warn_of_dead_rdma(std::span<const int> unanswered, bool uses_tcp_instead) {
    log_warning(fmt::format(
        "{} got no answer from the next host over RDMA within {}, {}. Check the ports ({} on this host) with "
        "`ibv_rc_pingpong`, or name an interface that works in TUTTI_INTERFACE",
        ranks_text(unanswered), duration_text(answer_limit),
        uses_tcp_instead ? "so the job uses TCP" : "and the job has no TCP interface to use instead",
        fmt::join(rdma_ports(), ", ")));
}

}  // namespace tutti::detail
