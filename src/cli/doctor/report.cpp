#include "cli/doctor/findings.hpp"

#include <algorithm>
#include <map>

#include "base/text.hpp"
#include "device/indexed_platform.hpp"

namespace tutti::detail::doctor {

namespace {

std::string row(std::string_view label, std::string_view text) {
    return text.empty() ? "" : fmt::format("  {:<12}{}\n", label, text);
}

std::string list_text(const std::vector<std::string>& items) { return fmt::to_string(fmt::join(items, "; ")); }

std::string gpu_text(const Facts& facts) {
    if (facts.gpus == 0) return facts.gpu_unavailable_reason.empty() ? "none" : "none: " + facts.gpu_unavailable_reason;
    if (facts.library_version.empty()) return fmt::format("{}, but {}", facts.gpus, facts.gpu_unavailable_reason);
    return fmt::format("{}, with {} {}", facts.gpus, gpu::default_platform().texts().library, facts.library_version);
}

std::string transport_text(const Facts& first, const std::vector<int>& members) {
    std::vector<std::string> ways;
    if (!first.by_memory.empty()) ways.push_back("shared memory among " + ranks_text(members));
    if (!first.by_ucx.empty())
        ways.push_back(fmt::format("UCX over {} to {}", fmt::join(first.rails, " and "), ranks_text(first.by_ucx)));
    return list_text(ways);
}

std::string encryption_text(const Facts& first) {
    if (first.by_ucx.empty()) return "";
    return first.encryption_reason.empty() ? "off" : "on, since " + first.encryption_reason;
}

std::string host_text(const Examination& job, const std::vector<int>& members) {
    const Facts& first = job.ranks[members.front()];
    std::map<std::vector<int>, std::vector<int>> ranks_by_cpus;
    for (const int rank : members) ranks_by_cpus[job.ranks[rank].cpus].push_back(rank);
    std::vector<std::string> bindings;
    for (const auto& [cpus, ranks] : ranks_by_cpus)
        bindings.push_back(fmt::format("{} on CPU {}", ranks_text(ranks), runs_text(cpus)));
    const std::string ucx = first.ucx_version.empty() ? "no UCX" : "UCX " + first.ucx_version;
    return fmt::format("Host {}: {}, with {}\n", first.host, quote(first.hostname), ranks_text(members)) +
           row("versions", fmt::format("tutti {}; {}; {}", first.version, ucx, first.system)) +
           row("binding", list_text(bindings)) + row("interfaces", list_text(first.interfaces)) +
           row("RDMA ports", list_text(first.rdma_ports)) + row("transports", transport_text(first, members)) +
           row("encryption", encryption_text(first)) + row("GPUs", gpu_text(first)) + "\n";
}

std::string link_table(const std::vector<PairLink>& links) {
    if (links.empty()) return "A job of one rank has nothing to measure.\n\n";
    std::string text = fmt::format("{:<14}{:<15}{:>9}{:>14}\n", "Ranks", "transport", "latency", "bandwidth");
    for (const PairLink& link : links) {
        text += fmt::format("{:<14}{:<15}{:>9}{:>9.2f} GB/s\n", fmt::format("{} and {}", link.first, link.second),
                            link.is_shared_memory ? "shared memory" : "UCX", seconds_text(link.latency),
                            link.bandwidth / 1e9);
    }
    return text + "\n";
}

}  // namespace

std::string report(const Examination& job, std::span<const Finding> findings) {
    std::map<int, std::vector<int>> hosts;
    for (int rank = 0; rank < std::ssize(job.ranks); ++rank) hosts[job.ranks[rank].host].push_back(rank);
    std::string text;
    for (const auto& [host, members] : hosts) text += host_text(job, members);
    text += link_table(job.links);
    for (const Finding& finding : findings) {
        text += fmt::format("{}: {}\n  {}\n", finding.weight == Finding::Weight::problem ? "Problem" : "Advice",
                            finding.what, finding.remedy);
    }
    const auto problems = std::ranges::count(findings, Finding::Weight::problem, &Finding::weight);
    return text + (problems == 0 ? "No problem found.\n"
                                 : fmt::format("{} problem{} found.\n", problems, problems == 1 ? "" : "s"));
}

}  // namespace tutti::detail::doctor
