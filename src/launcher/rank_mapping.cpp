#include "launcher/rank_mapping.hpp"

#include <tutti/error.hpp>

#include <unistd.h>

#include <boost/algorithm/string/predicate.hpp>

#include <algorithm>
#include <cstdint>
#include <cstdlib>
#include <numeric>

#include "base/text.hpp"

namespace tutti::detail {

namespace {

void check(const Job& job) {
    if (job.size < 1 || job.size > max_launched_ranks) {
        throw Error(Errc::invalid_argument,
                    fmt::format("-n is {}, but a job has from 1 to {} ranks", job.size, max_launched_ranks));
    }
    if (const int least = job.tolerance.min_ranks.value_or(1); least < 1 || least > job.size) {
        throw Error(Errc::invalid_argument,
                    fmt::format("--min-ranks is {}, but must be from 1 to the job's size, {}", least, job.size));
    }
    for (const int ranks : job.virtual_hosts) {
        if (ranks < 1) {
            throw Error(Errc::invalid_argument,
                        fmt::format("--virtual-hosts has a host of {} ranks, but each needs at least 1", ranks));
        }
    }
    const auto slots = std::accumulate(job.virtual_hosts.begin(), job.virtual_hosts.end(), std::int64_t{0});
    if (!job.virtual_hosts.empty() && slots != job.size) {
        throw Error(Errc::invalid_argument,
                    fmt::format("the sizes in --virtual-hosts add up to {}, but -n is {}", slots, job.size));
    }
}

}  // namespace

std::vector<Host> place(const Job& job) {
    check(job);
    std::vector<Host> hosts;
    int rank = 0;
    const std::vector<HostSlots> here{{"localhost", job.size}};
    for (const HostSlots& entry : job.hosts.empty() ? here : job.hosts) {
        if (rank == job.size) break;
        auto host =
            std::ranges::find_if(hosts, [&](const Host& known) { return boost::iequals(known.name, entry.name); });
        if (host == hosts.end()) host = hosts.insert(host, {.name = entry.name});
        for (int slot = 0; slot < entry.slots && rank < job.size; ++slot) host->ranks.push_back(rank++);
    }
    if (rank < job.size) {
        throw Error(Errc::invalid_argument,
                    fmt::format("-n is {}, but the hosts have {} slot{}", job.size, rank, rank == 1 ? "" : "s"));
    }
    return hosts;
}

std::vector<RankSlot> slots_for(const HostAssignment& assignment, std::span<const Processors> processors) {
    const auto count = static_cast<int>(assignment.ranks.size());
    const std::vector<int> hosts = assignment.virtual_hosts.empty() ? std::vector{count} : assignment.virtual_hosts;

    std::vector<RankSlot> slots;
    for (int host = 0; host < std::ssize(hosts); ++host) {
        for (int local_rank = 0; local_rank < hosts[host]; ++local_rank) {
            RankSlot slot{.rank = assignment.ranks[slots.size()], .local_rank = local_rank};
            if (!assignment.virtual_hosts.empty()) slot.virtual_host = host;
            if (!processors.empty()) slot.processors = processors[slots.size()];
            slots.push_back(std::move(slot));
        }
    }
    return slots;
}

RankSlot slot_for(const Replacement& replacement, const std::vector<RankSlot>& slots) {
    RankSlot slot = slots[replacement.index % slots.size()];
    if (slot.rank != replacement.replaces) slot.local_rank = replacement.index;
    slot.rank = replacement.rank;
    slot.replaces = replacement.replaces;
    return slot;
}

std::vector<std::string> own_environment() {
    std::vector<std::string> entries;
    for (char** entry = environ; *entry != nullptr; ++entry) entries.emplace_back(*entry);
    return entries;
}

void set_variable(const std::string& assignment) {
    const std::size_t split = assignment.find('=');
    const std::string name = assignment.substr(0, split);
    checked(::setenv(name.c_str(), assignment.substr(split + 1).c_str(), 1), "set the variable " + quote(name));
}

std::vector<std::string> environment_for(const RankSlot& slot, int size, const FirstCoordinator& coordinator) {
    std::vector<std::string> entries = own_environment();
    const auto unset = [&](const std::string& name) {
        std::erase_if(entries, [prefix = name + '='](const std::string& entry) { return entry.starts_with(prefix); });
    };
    const auto set = [&](const std::string& name, const auto& value) {
        unset(name);
        entries.push_back(fmt::format("{}={}", name, value));
    };

    set("TUTTI_RANK", slot.rank);
    set("TUTTI_SIZE", size);
    set("TUTTI_LOCAL_RANK", slot.local_rank);
    set("TUTTI_COORDINATOR", coordinator.address);
    set("TUTTI_LAUNCHED", 1);
    unset("TUTTI_MIN_RANKS");
    if (coordinator.min_ranks > 0) set("TUTTI_MIN_RANKS", coordinator.min_ranks);
    unset("TUTTI_REPLACES");
    if (slot.replaces) set("TUTTI_REPLACES", *slot.replaces);
    if (slot.virtual_host) {
        set("TUTTI_VIRTUAL_HOST", *slot.virtual_host);
        set("UCX_NET_DEVICES", "lo");
    } else {
        unset("TUTTI_VIRTUAL_HOST");
    }
    return entries;
}

}  // namespace tutti::detail
