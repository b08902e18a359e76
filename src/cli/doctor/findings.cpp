#include "cli/doctor/findings.hpp"

#include <algorithm>
#include <map>
#include <utility>

#include "base/text.hpp"
#include "device/indexed_platform.hpp"

namespace tutti::detail::doctor {

namespace {

using enum Finding::Weight;

class Diagnosis {
public:
    explicit Diagnosis(const Examination& job) : job_(job) {
        for (const Facts& rank : job.ranks) machines_[rank.kernel].push_back(&rank);
    }

    std::vector<Finding> make() && {
        check_software();
        if (job_.is_placed_by_user) check_placement();
        check_neighbours();
        check_network();
        check_gpus();
        check_links();
        return std::move(findings_);
    }

private:
    void add(Finding finding) {
        const auto place = std::ranges::upper_bound(findings_, finding.weight, {}, &Finding::weight);
        findings_.insert(place, std::move(finding));
    }

    const std::vector<const Facts*>& machine_of(const Facts& rank) const { return machines_.at(rank.kernel); }

    /// Groups the ranks by what `describe` says of them, unless that is nothing.
    std::map<std::string, std::vector<int>> group_ranks_by(const auto& describe) const {
        std::map<std::string, std::vector<int>> groups;
        for (int rank = 0; rank < std::ssize(job_.ranks); ++rank) {
            if (const std::string text = describe(job_.ranks[rank]); !text.empty()) groups[text].push_back(rank);
        }
        return groups;
    }

    void note_each(Finding::Weight weight, const auto& describe, const std::string& remedy) {
        for (const auto& [what, ranks] : group_ranks_by(describe))
            add({weight, fmt::format("on {}, {}", ranks_text(ranks), what), remedy});
    }

    void note_if(Finding::Weight weight, const auto& holds, const std::string& what, const std::string& remedy) {
        note_each(weight, [&](const Facts& rank) { return holds(rank) ? what : ""; }, remedy);
    }

    void require_one_version(Finding::Weight weight, std::string_view name, std::string Facts::* version) {
        std::vector<std::string> parts;
        for (const auto& [text, ranks] : group_ranks_by([&](const Facts& rank) { return rank.*version; }))
            parts.push_back(fmt::format("{} on {}", text, ranks_text(ranks)));
        if (parts.size() < 2) return;
        add({weight, fmt::format("{} is {}", name, fmt::join(parts, ", but ")),
             fmt::format("Install one version of {} on all hosts.", name)});
    }

    void check_software() {
        const auto series_of = [](const Facts& rank) { return rank.version.substr(0, rank.version.rfind('.')); };
        require_one_version(group_ranks_by(series_of).size() > 1 ? problem : advice, "tutti", &Facts::version);
        require_one_version(advice, "UCX", &Facts::ucx_version);
        require_one_version(problem, gpu_texts_.library, &Facts::library_version);
        note_if(
            advice, [](const Facts& rank) { return !rank.is_optimised; }, "tutti was built without optimisation",
            "Build it with `meson setup --buildtype=release`.");
        note_each(
            problem, [](const Facts& rank) { return fmt::to_string(fmt::join(rank.variable_warnings, "; ")); },
            "Correct the name, or unset it.");
    }

    bool shares_cores(const Facts& rank) const {
        return std::ranges::any_of(machine_of(rank), [&](const Facts* other) {
            return other != &rank && std::ranges::find_first_of(rank.cpus, other->cpus) != rank.cpus.end();
        });
    }

    void check_placement() {
        note_if(
            advice, [](const Facts& rank) { return rank.is_oversubscribed; },
            "there are more ranks than cores, so each operation waits for the system to switch between them",
            "Start fewer ranks on the machine, or widen the launcher's binding.");
        note_if(
            advice, [&](const Facts& rank) { return !rank.is_oversubscribed && shares_cores(rank); },
            "ranks have no cores of their own, so the system may move them, or put two on one",
            "Bind them: `tutti run` without --no-bind and on cores that no other job has, `mpirun --bind-to core`, or "
            "`srun --cpu-bind=cores`.");
        note_each(
            advice,
            [&](const Facts& rank) {
                const auto ranks = std::ranges::count(machine_of(rank), rank.sharing_scope, &Facts::sharing_scope);
                if (!rank.cpu_quota || *rank.cpu_quota >= static_cast<double>(ranks)) return std::string();
                return fmt::format("a quota of {:.3g} cores is shared by {} ranks", *rank.cpu_quota, ranks);
            },
            "Raise the container's CPU limit to a core for each rank.");
        note_each(
            advice,
            [&](const Facts& rank) {
                // A launcher may show each rank a GPU of its own.
                const auto ranks = std::ranges::count_if(machine_of(rank), [&](const Facts* other) {
                    return other->gpus > 0 && other->only_gpu == rank.only_gpu;
                });
                if (rank.gpus == 0 || rank.gpus >= ranks || (rank.gpus == 1 && rank.only_gpu.empty()))
                    return std::string();
                return fmt::format("{} ranks see {} GPU{}, and {} refuses two ranks on one", ranks, rank.gpus,
                                   rank.gpus > 1 ? "s" : "", gpu_texts_.library);
            },
            "For a program that uses GPUs, start one rank for each, or set TUTTI_GPU=0 for the others.");
    }

    void check_neighbours() {
        note_if(
            advice, [&](const Facts& rank) { return rank.sharing_scope != machine_of(rank).front()->sharing_scope; },
            "the network namespace or the user is not that of the machine's first rank, so no memory is shared with it",
            "Run a machine's ranks as one user, in one container or with the host's network.");
        note_if(
            advice, [](const Facts& rank) { return !rank.may_read_neighbour; },
            "reading a neighbour's memory is forbidden, so large allgathers and alltoalls copy twice",
            "Set the sysctl kernel.yama.ptrace_scope to 0, and give a container CAP_SYS_PTRACE.");
    }

    void check_network() {
        note_each(
            advice, [](const Facts& rank) { return rank.ucx_obstacle; },
            "On one host nothing needs doing. For several, install UCX on each.");
        constexpr std::uint64_t enough_to_lock = 1 << 30;
        note_each(
            problem,
            [&](const Facts& rank) {
                if (rank.rdma_ports.empty() || rank.lock_limit.value_or(enough_to_lock) >= enough_to_lock)
                    return std::string();
                return fmt::format("RDMA may lock only {} of memory",
                                   amount_text(static_cast<double>(*rank.lock_limit)));
            },
            "Raise the limit: `ulimit -l unlimited`, or memlock in /etc/security/limits.conf.");
        note_if(
            advice,
            [&](const Facts& rank) {
                const auto is_rdma = [](const std::string& rail) { return rail.find(':') != std::string::npos; };
                return machines_.size() > 1 && !rank.rdma_ports.empty() && std::ranges::none_of(rank.rails, is_rdma);
            },
            "there are RDMA ports, but the job uses TCP", "Name the ports in TUTTI_INTERFACE, or unset it.");
        note_if(
            advice,
            [](const Facts& rank) {
                return !rank.encryption_reason.empty() && (rank.gpus > 0 || !rank.rdma_ports.empty());
            },
            "data between hosts is encrypted, so the processors carry it, and neither the GPUs nor RDMA reads do",
            "If you trust the network, set TUTTI_ENCRYPT=0.");
    }

    void check_gpus() {
        note_if(
            advice, [](const Facts& rank) { return rank.expects_gpus && rank.are_gpus_hidden; },
            "the machine's GPUs are hidden", std::string(gpu_texts_.if_hidden));
        note_each(
            problem,
            [&](const Facts& rank) {
                const bool is_expected = (rank.expects_gpus && !rank.are_gpus_hidden) || rank.gpus > 0;
                return is_expected && !rank.gpu_unavailable_reason.empty()
                           ? "the GPUs cannot be used: " + rank.gpu_unavailable_reason
                           : "";
            },
            std::string(gpu_texts_.if_unusable));
    }

    /// The median over the links that, like `link`, lie inside a host, inside a machine, or between machines.
    double usual(const PairLink& link, double PairLink::* figure) const {
        const auto reach = [&](const PairLink& one) {
            return std::pair(one.is_shared_memory, job_.ranks[one.first].kernel == job_.ranks[one.second].kernel);
        };
        std::vector<double> figures;
        for (const PairLink& other : job_.links) {
            if (reach(other) == reach(link)) figures.push_back(other.*figure);
        }
        std::ranges::sort(figures);
        return figures[figures.size() / 2];
    }

    void check_links() {
        constexpr double outlier_ratio = 4;  // cores on two sockets differ from neighbours by less
        for (const PairLink& link : job_.links) {
            const std::string pair = fmt::format("between ranks {} and {}", link.first, link.second);
            if (!link.is_intact) {
                add({problem, pair + ", data arrived changed",
                     "Take these hosts out of service, and test their memory and network cards."});
            }
            if (job_.ranks[link.first].is_oversubscribed || job_.ranks[link.second].is_oversubscribed) continue;
            const double times = std::max(link.latency / usual(link, &PairLink::latency),
                                          usual(link, &PairLink::bandwidth) / link.bandwidth);
            if (times < outlier_ratio) continue;
            add({advice, fmt::format("{}, messages take {:.0f} times as long as between others", pair, times),
                 link.is_shared_memory
                     ? "Look for other work on their cores."
                     : "Look for other traffic, and check the cables, the links' speed and TUTTI_INTERFACE."});
        }
    }

    const Examination& job_;
    const gpu::IndexedPlatform::Texts gpu_texts_ = gpu::default_platform().texts();
    std::map<std::string, std::vector<const Facts*>> machines_;
    std::vector<Finding> findings_;
};

}  // namespace

std::vector<Finding> diagnose(const Examination& job) { return Diagnosis(job).make(); }

}  // namespace tutti::detail::doctor
