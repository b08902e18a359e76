#include "bootstrap/launcher/placement.hpp"

#include <tutti/error.hpp>

#include <unistd.h>

#include <cstdint>
#include <numeric>

#include "base/text.hpp"
#include "bootstrap/launcher/binding.hpp"

namespace tutti::detail {

namespace {

void check(const Job& job) {
    if (job.size < 1 || job.size > max_launched_ranks) {
        throw Error(Errc::invalid_argument,
                    fmt::format("-n is {}, but a job has from 1 to {} ranks", job.size, max_launched_ranks));
    }
    for (const int ranks : job.virtual_hosts) {
        if (ranks < 1) {
            throw Error(Errc::invalid_argument,
                        fmt::format("--virtual-hosts has a host of {} ranks, but each needs at least 1", ranks));
        }
    }
    const auto seats = std::accumulate(job.virtual_hosts.begin(), job.virtual_hosts.end(), std::int64_t{0});
    if (!job.virtual_hosts.empty() && seats != job.size) {
        throw Error(Errc::invalid_argument,
                    fmt::format("the sizes in --virtual-hosts add up to {}, but -n is {}", seats, job.size));
    }
}

}  // namespace

std::vector<Seat> place(const Job& job) {
    check(job);
    const std::vector<int> hosts = job.virtual_hosts.empty() ? std::vector{job.size} : job.virtual_hosts;
    const auto shares = job.bind ? share_processors(job.size) : std::vector<std::vector<unsigned>>{};

    std::vector<Seat> seats;
    for (int host = 0; host < std::ssize(hosts); ++host) {
        for (int local_rank = 0; local_rank < hosts[host]; ++local_rank) {
            Seat seat{.rank = static_cast<int>(seats.size()), .local_rank = local_rank};
            if (!job.virtual_hosts.empty()) seat.virtual_host = host;
            if (!shares.empty()) seat.processors = shares[seat.rank];
            seats.push_back(std::move(seat));
        }
    }
    return seats;
}

std::vector<std::string> environment_for(const Seat& seat, int size, const std::string& coordinator) {
    std::vector<std::string> entries;
    for (char** entry = environ; *entry != nullptr; ++entry) entries.emplace_back(*entry);
    const auto unset = [&](const std::string& name) {
        std::erase_if(entries, [prefix = name + '='](const std::string& entry) { return entry.starts_with(prefix); });
    };
    const auto set = [&](const std::string& name, const auto& value) {
        unset(name);
        entries.push_back(fmt::format("{}={}", name, value));
    };

    set("TUTTI_RANK", seat.rank);
    set("TUTTI_SIZE", size);
    set("TUTTI_LOCAL_RANK", seat.local_rank);
    set("TUTTI_COORDINATOR", coordinator);
    set("TUTTI_LAUNCHED", 1);
    if (seat.virtual_host) {
        set("TUTTI_VIRTUAL_HOST", *seat.virtual_host);
        set("UCX_NET_DEVICES", "lo");
    } else {
        unset("TUTTI_VIRTUAL_HOST");
    }
    return entries;
}

}  // namespace tutti::detail
