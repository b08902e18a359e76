#include "bootstrap/joining/peer_info.hpp"

#include <tutti/error.hpp>

#include <sched.h>
#include <sys/stat.h>
#include <unistd.h>

#include <array>
#include <fstream>

#include "base/control_groups.hpp"
#include "base/text.hpp"
#include "bootstrap/tuning_file.hpp"
#include "bootstrap/tuning_text.hpp"
#include "control/key.hpp"
#include "control/serialize.hpp"

namespace tutti::detail {

namespace {

std::string own_boot_id() {
    std::string boot_id;
    std::ifstream("/proc/sys/kernel/random/boot_id") >> boot_id;
    return boot_id;
}

ino_t own_network_namespace() noexcept {
    struct stat status{};
    return ::stat("/proc/self/ns/net", &status) == 0 ? status.st_ino : 0;
}

std::vector<int> allowed_cpus() {
    std::array<cpu_set_t, 8> mask{};
    std::vector<int> cpus;
    if (::sched_getaffinity(0, sizeof mask, mask.data()) != 0) return cpus;
    for (int cpu = 0; cpu < std::ssize(mask) * CPU_SETSIZE; ++cpu) {
        if (CPU_ISSET_S(cpu, sizeof mask, mask.data())) cpus.push_back(cpu);
    }
    return cpus;
}

}  // namespace

TuningTable load_tuning(const Settings& settings) {
    return settings.tuning.empty() ? TuningTable() : parse_tuning(read_tuning_file(settings.tuning), settings.tuning);
}

CoreClaim own_core_claim(const Settings& settings) { return {cores_of(allowed_cpus()), cpu_quota(), settings.threads}; }

PeerInfo PeerInfo::of_this_rank(const Settings& settings, const Placement& placement, std::string wakeup_socket,
                                std::string address) {
    std::vector<std::string> shared;
    for (auto& [name, value] : shared_settings(settings)) shared.push_back(std::move(value));
    PeerInfo info{own_boot_id(),
                  own_network_namespace(),
                  fmt::format("{}/{}", ::geteuid(), placement.virtual_host),
                  std::move(wakeup_socket),
                  std::move(address),
                  std::move(shared),
                  false,
                  placement.replaces.value_or(placement.rank),
                  allowed_cpus(),
                  own_core_claim(settings)};
    if (placement.rank == 0) info.frame_key = random_key();
    try {
        if (placement.rank == 0) info.tuning = tuning_text(load_tuning(settings));
    } catch (const Error& error) {
        info.tuning_problem = error.what();
    }
    return info;
}

TuningTable PeerInfo::read_tuning() const {
    if (!tuning_problem.empty()) throw Error(Errc::invalid_argument, tuning_problem, {0});
    return parse_tuning(tuning, "of rank 0");
}

std::string PeerInfo::text() const { return serialize(*this); }

PeerInfo PeerInfo::parse(const std::string& text) {
    auto info = deserialize<PeerInfo>(text);
    if (info.shared.size() != shared_settings({}).size()) throw_not_a_message();
    return info;
}

}  // namespace tutti::detail
