#include "cli/doctor/facts.hpp"

#include <tutti/version.hpp>

#include <sys/resource.h>
#include <sys/utsname.h>
#include <unistd.h>

#include <array>
#include <fstream>

#include "api/cli_hooks.hpp"
#include "base/text.hpp"
#include "bootstrap/environment.hpp"
#include "bootstrap/settings.hpp"
#include "control/network.hpp"
#include "control/serialize.hpp"
#include "device/indexed_platform.hpp"
#include "transport/shm/cross_memory.hpp"

namespace tutti::detail::doctor {

using detail::mark_internal;  // NOLINT(misc-unused-using-decls): it lets `Facts` be sent as a value

using detail::tutti_serialize;  // NOLINT(misc-unused-using-decls): `Facts` travel field by field

namespace {

void note_place(Facts& facts, const ProcessSet& world) {
    cli_hooks::Situation situation = cli_hooks::situation_of(world);
    utsname names{};
    ::uname(&names);
    facts.hostname = names.nodename;
    facts.system = fmt::format("{} {}", names.sysname, names.release);
    facts.kernel = std::move(situation.kernel);
    facts.sharing_scope = fmt::format("{}/{}", situation.network, ::geteuid());
    facts.host = world.host_index();
    facts.cpus = std::move(situation.cpus);
    facts.is_oversubscribed = situation.is_oversubscribed;
    facts.cpu_quota = situation.cpu_quota;
    facts.rails = std::move(situation.rails);
    facts.encryption_reason = std::move(situation.encryption_reason);
    facts.is_optimised = situation.is_optimised;
}

void note_transports(Facts& facts, const Runtime& runtime) {
    for (int peer = 0; peer < runtime.world().size(); ++peer) {
        const std::string_view transport = runtime.transport_to(peer);
        if (transport != "self") (transport == "shm" ? facts.by_memory : facts.by_ucx).push_back(peer);
    }
}

void note_network(Facts& facts) {
    for (const Interface& interface : network_interfaces()) {
        int megabits = 0;
        std::ifstream(fmt::format("/sys/class/net/{}/speed", interface.name)) >> megabits;
        const std::string speed = megabits > 0 ? fmt::format(" ({} Gb/s)", megabits / 1000.0) : "";
        facts.interfaces.push_back(fmt::format("{} {}{}", interface.name, interface.addresses.front().host(), speed));
    }
    facts.rdma_ports = rdma_ports();
    if (rlimit limit{}; ::getrlimit(RLIMIT_MEMLOCK, &limit) == 0 && limit.rlim_cur != RLIM_INFINITY)
        facts.lock_limit = limit.rlim_cur;
    try {
        facts.ucx_version = cli_hooks::ucx_version();
    } catch (const Error& error) {
        facts.ucx_obstacle = error.what();
    }
}

void note_gpus(Facts& facts, bool asks_library) try {
    gpu::IndexedPlatform& platform = gpu::default_platform();
    const std::optional<bool> wish = read_settings({}).gpu;
    if (!wish.value_or(true)) {
        facts.gpu_unavailable_reason = "TUTTI_GPU is off";
        return;
    }
    facts.expects_gpus = wish || platform.has_hardware();
    facts.are_gpus_hidden = !wish && platform.are_devices_hidden();
    facts.gpu_unavailable_reason = platform.why_unavailable();
    if (!facts.gpu_unavailable_reason.empty()) return;
    facts.gpus = platform.count_devices();
    if (facts.gpus == 1) facts.only_gpu = platform.open_device(0).library()->device_identity();
    if (facts.gpus > 0 && asks_library) facts.library_version = platform.open_device(0).library()->version();
} catch (const Error& error) {
    facts.gpu_unavailable_reason = error.what();
}

/// A collective of the host's ranks.
bool may_read_neighbour(const ProcessSet& host) {
    std::array<std::byte, 8> bytes{};
    std::uint64_t generation = 0;
    const std::vector<CrossMemoryRange> ranges = host.allgather_value(CrossMemoryRange(bytes, generation)).get();
    std::array<std::byte, bytes.size()> copy{};
    const bool has_copied = host.size() == 1 || ranges[(host.rank() + 1) % host.size()].copy_to(copy.data());
    host.barrier().get();
    return has_copied;
}

}  // namespace

std::vector<Facts> gather_facts(const Runtime& runtime) {
    const ProcessSet world = runtime.world();
    Facts facts{.version = std::string(version()), .variable_warnings = unknown_variable_warnings()};
    note_place(facts, world);
    if (world.local_rank() == 0) note_transports(facts, runtime);
    note_network(facts);
    note_gpus(facts, world.local_rank() == 0);
    facts.may_read_neighbour = may_read_neighbour(world.host_set());
    return world.allgather_value(facts).get();
}

}  // namespace tutti::detail::doctor
