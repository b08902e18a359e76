#include "cli/doctor/links.hpp"

#include <algorithm>
#include <chrono>
#include <map>
#include <numeric>
#include <set>

namespace tutti::detail::doctor {

namespace {

using Pairs = std::set<std::pair<int, int>>;

Pairs choose_pairs(std::span<const Facts> ranks) {
    constexpr int small_job = 8;
    const int size = static_cast<int>(ranks.size());
    Pairs pairs;
    const auto add = [&](int one, int other) {
        if (one != other) pairs.emplace(std::min(one, other), std::max(one, other));
    };
    std::map<int, std::vector<int>> hosts;
    for (int rank = 0; rank < size; ++rank) {
        hosts[ranks[rank].host].push_back(rank);
        for (int other = 0; other < rank && size <= small_job; ++other) add(other, rank);
    }
    int previous = hosts.rbegin()->second.front();
    for (const auto& [host, members] : hosts) {
        if (members.size() > 1) add(members[0], members[1]);
        add(members.front(), members.back());
        add(std::exchange(previous, members.front()), members.front());
    }
    return pairs;
}

/// Rank 0 of `two` sends `data`, and gets it back in `echo`.
double round_trip(const ProcessSet& two, std::span<const std::uint64_t> data, std::span<std::uint64_t> echo) {
    const auto start = std::chrono::steady_clock::now();
    if (two.rank() == 0) two.send(data, 1).get();
    two.receive(echo, 1 - two.rank()).get();
    if (two.rank() == 1) two.send(echo, 0).get();
    return std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count();
}

/// Makes as many round trips as fit a short while.
double time_one_way(const ProcessSet& two, std::size_t words, bool& is_intact) {
    constexpr double budget = 0.03;
    std::vector<std::uint64_t> data(words);
    std::iota(data.begin(), data.end(), 1);
    std::vector<std::uint64_t> echo(words);
    round_trip(two, data, echo);  // it may have to connect
    const double fitting = std::clamp(budget / round_trip(two, data, echo), 3.0, 1000.0);
    std::vector<double> times(two.broadcast_value(static_cast<std::size_t>(fitting)).get());
    for (double& time : times) {
        if (two.rank() == 0) std::iota(data.begin(), data.end(), data.back() + 1);
        time = round_trip(two, data, echo);
        if (two.rank() == 0 && echo != data) is_intact = false;
    }
    std::ranges::sort(times);
    return times[times.size() / 2] / 2;
}

PairLink measure(const ProcessSet& two, PairLink link) {
    constexpr std::size_t large_bytes = 4 << 20;
    link.latency = time_one_way(two, 1, link.is_intact);
    link.bandwidth = large_bytes / time_one_way(two, large_bytes / sizeof(std::uint64_t), link.is_intact);
    return link;
}

}  // namespace

std::vector<std::vector<PairLink>> plan_links(std::span<const Facts> ranks) {
    std::vector<std::vector<PairLink>> rounds;
    std::vector<std::set<std::string>> busy;
    for (const auto& [first, second] : choose_pairs(ranks)) {
        const auto is_free = [one = ranks[first].kernel, other = ranks[second].kernel](const auto& machines) {
            return !machines.contains(one) && !machines.contains(other);
        };
        const auto round = std::ranges::find_if(busy, is_free) - busy.begin();
        if (round == std::ssize(busy)) {
            busy.emplace_back();
            rounds.emplace_back();
        }
        busy[round].insert({ranks[first].kernel, ranks[second].kernel});
        rounds[round].push_back({first, second, ranks[first].host == ranks[second].host});
    }
    return rounds;
}

std::vector<PairLink> measure_links(const ProcessSet& world, std::span<const Facts> ranks) {
    std::vector<PairLink> own;
    for (const std::vector<PairLink>& round : plan_links(ranks)) {
        for (const PairLink& link : round) {
            if (link.first != world.rank() && link.second != world.rank()) continue;
            const PairLink measured = measure(world.subset({link.first, link.second}), link);
            if (link.first == world.rank()) own.push_back(measured);
        }
        world.barrier().get();
    }
    std::ranges::sort(own, {}, &PairLink::second);
    std::vector<PairLink> all;
    for (const std::vector<PairLink>& some : world.allgather_value(own).get())
        all.insert(all.end(), some.begin(), some.end());
    return all;
}

}  // namespace tutti::detail::doctor
