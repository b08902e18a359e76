#include "bootstrap/placement.hpp"

#include <algorithm>
#include <array>
#include <cstdlib>
#include <optional>
#include <string_view>

#include "base/log.hpp"
#include "base/number.hpp"
#include "base/text.hpp"
#include "base/user_text.hpp"
#include "bootstrap/settings.hpp"
#include "control/address.hpp"
#include "control/key.hpp"

namespace tutti::detail {

namespace {

constexpr int most_ranks = 1 << 20;

constexpr const char* rank_variable = "TUTTI_RANK";
constexpr const char* size_variable = "TUTTI_SIZE";
constexpr const char* local_rank_variable = "TUTTI_LOCAL_RANK";
constexpr const char* virtual_host_variable = "TUTTI_VIRTUAL_HOST";
constexpr const char* launched_variable = "TUTTI_LAUNCHED";
constexpr const char* replaces_variable = "TUTTI_REPLACES";
constexpr const char* min_ranks_variable = "TUTTI_MIN_RANKS";
constexpr const char* coordinator_variable = "TUTTI_COORDINATOR";
constexpr const char* pmix_rank_variable = "PMIX_RANK";

bool is_set(const char* variable) { return variable != nullptr && std::getenv(variable) != nullptr; }

[[noreturn]] void reject_partial(std::string_view missing, const char* marker) {
    reject(missing, fmt::format("has no value, though the environment has {0}: set it too, or unset {0} to run the "
                                "program alone",
                                marker));
}

int required_number(const char* variable, const char* marker, int lowest, int highest) {
    const std::string text = variable_value(variable);
    if (!is_set(variable)) reject_partial(variable, marker);
    const std::optional<int> number = number_in<int>(text);
    if (number && *number >= lowest && *number <= highest) return *number;
    reject(assignment_text(variable, text), fmt::format("is not a whole number from {} to {}", lowest, highest));
}

std::optional<Address> address_in(const char* host_variable, const char* port_variable) {
    std::string host = variable_value(host_variable);
    if (host.empty()) return std::nullopt;
    if (host.find(':') != std::string::npos && !host.starts_with('[')) host = '[' + host + ']';
    const int port = required_number(port_variable, host_variable, 1, 65535);
    return Address::parse(fmt::format("{}:{}", host, port),
                          assignment_text(host_variable, variable_value(host_variable)));
}

std::optional<Address> paddle_address() {
    for (const char* variable : {"PADDLE_TRAINER_ENDPOINTS", "PADDLE_MASTER"}) {
        const std::string text = variable_value(variable);
        if (!text.empty()) return Address::parse(text.substr(0, text.find(',')), assignment_text(variable, text));
    }
    return std::nullopt;
}

/// Linux gives these to no socket that does not ask for them, and people seldom choose them for a launcher.
constexpr Ports quiet_ports{61000, 65535};

/// A few addresses on the launcher's host, spread over `ports`. Launchers at adjacent ports get different ones.
std::string candidates_near(const Address& launcher, Ports ports) {
    const int width = ports.last - ports.first + 1;
    const int count = std::min(width, 4);
    std::vector<std::string> candidates;
    for (int index = 0; index < count; ++index) {
        const int port = ports.first + (launcher.port + index * (width / count)) % width;
        candidates.push_back(Address{launcher.host, static_cast<std::uint16_t>(port)}.text());
    }
    return fmt::format("{}", fmt::join(candidates, ","));
}

/// The variables by which one launcher places its ranks.
struct Convention {
    const char* launcher;
    const char* rank;
    const char* size;
    const char* marker = rank;  ///< Is set only where `rank` and `size` must be.
    const char* local_size = nullptr;
    const char* hosts = nullptr;
    std::array<const char*, 2> identity{};
    std::optional<Address> (*address)() = [] { return std::optional<Address>(); };
    bool holds_port = false;                                ///< The launcher itself listens at `address`.
    Placement::Channel channel = Placement::Channel::none;  ///< What it may offer.
};

// A launcher that can be started by another comes before it.
constexpr std::array conventions{
    Convention{.launcher = "torchrun",
               .rank = "RANK",
               .size = "WORLD_SIZE",
               .local_size = "LOCAL_WORLD_SIZE",
               .identity = {"TORCHELASTIC_RUN_ID", "MASTER_PORT"},
               .address = [] { return address_in("MASTER_ADDR", "MASTER_PORT"); },
               .holds_port = true},
    Convention{.launcher = "Paddle's launcher",
               .rank = "PADDLE_TRAINER_ID",
               .size = "PADDLE_TRAINERS_NUM",
               .local_size = "PADDLE_LOCAL_SIZE",
               .identity = {"PADDLE_TRAINER_ENDPOINTS", "PADDLE_MASTER"},
               .address = paddle_address},
    Convention{.launcher = "Paddle's launcher",
               .rank = "PADDLE_GLOBAL_RANK",
               .size = "PADDLE_GLOBAL_SIZE",
               .local_size = "PADDLE_LOCAL_SIZE",
               .identity = {"PADDLE_TRAINER_ENDPOINTS", "PADDLE_MASTER"},
               .address = paddle_address},
    Convention{.launcher = "horovodrun",
               .rank = "HOROVOD_RANK",
               .size = "HOROVOD_SIZE",
               .local_size = "HOROVOD_LOCAL_SIZE",
               .identity = {"HOROVOD_GLOO_RENDEZVOUS_ADDR", "HOROVOD_GLOO_RENDEZVOUS_PORT"},
               .address = [] { return address_in("HOROVOD_GLOO_RENDEZVOUS_ADDR", "HOROVOD_GLOO_RENDEZVOUS_PORT"); },
               .holds_port = true},
    Convention{.launcher = "mpirun",
               .rank = "OMPI_COMM_WORLD_RANK",
               .size = "OMPI_COMM_WORLD_SIZE",
               .local_size = "OMPI_COMM_WORLD_LOCAL_SIZE",
               .identity = {"PMIX_NAMESPACE", "OMPI_MCA_orte_hnp_uri"},
               .channel = Placement::Channel::pmix},
    Convention{.launcher = "mpiexec",
               .rank = "PMI_RANK",
               .size = "PMI_SIZE",
               .local_size = "MPI_LOCALNRANKS",
               .channel = Placement::Channel::pmi},
    // A batch script has SLURM_PROCID too, but is no step.
    Convention{.launcher = "srun",
               .rank = "SLURM_PROCID",
               .size = "SLURM_STEP_NUM_TASKS",
               .marker = "SLURM_STEP_ID",
               .hosts = "SLURM_STEP_NUM_NODES",
               .identity = {"SLURM_JOB_ID", "SLURM_STEP_ID"},
               .channel = Placement::Channel::pmix},
};

void read_rank(Placement& placement, const char* rank, const char* size, const char* marker) {
    placement.size = required_number(size, marker, 1, most_ranks);
    placement.rank = required_number(rank, marker, 0, placement.size - 1);
}

/// Returns whether tutti's own variables place this rank.
bool follow_own_variables(Placement& placement) {
    constexpr std::array markers{rank_variable, size_variable, local_rank_variable, virtual_host_variable,
                                 launched_variable};
    const auto* const marker = std::ranges::find_if(markers, is_set);
    if (marker == markers.end()) return false;
    if (is_set(replaces_variable) && is_set(launched_variable)) {
        placement.size = required_number(size_variable, *marker, 1, most_ranks);
        placement.rank = required_number(rank_variable, *marker, placement.size, most_ranks);
        placement.replaces = required_number(replaces_variable, *marker, 0, placement.size - 1);
    } else {
        read_rank(placement, rank_variable, size_variable, *marker);
    }
    if (is_set(local_rank_variable)) required_number(local_rank_variable, *marker, 0, placement.size - 1);
    placement.virtual_host = variable_value(virtual_host_variable);
    placement.is_launched = is_set(launched_variable) && required_number(launched_variable, *marker, 0, 1) == 1;
    if (placement.is_alone()) return true;

    if (placement.coordinator.empty()) reject_partial(coordinator_variable, *marker);
    if (placement.is_launched && !placement.coordinator.starts_with('@') && placement.key.empty() &&
        given_key().empty())
        reject(key_variable, "has no value: pass on to the program the one that `tutti run` has set");
    return true;
}

void follow(const Convention& convention, Ports ports, Placement& placement) {
    read_rank(placement, convention.rank, convention.size,
              is_set(convention.marker) ? convention.marker : convention.size);
    placement.launcher = convention.launcher;
    placement.is_one_host = variable_value(convention.local_size) == variable_value(convention.size) ||
                            variable_value(convention.hosts) == "1";
    for (const char* variable : convention.identity) {
        if (is_set(variable)) placement.identity += assignment_text(variable, variable_value(variable));
    }
    if (is_set(convention.channel == Placement::Channel::pmix ? pmix_rank_variable : "PMI_FD"))
        placement.channel = convention.channel;

    if (placement.is_alone() || !placement.coordinator.empty()) return;
    if (placement.is_one_host && !placement.identity.empty()) {
        placement.hint = "@tutti-" + fingerprint(placement.identity);
    } else if (std::optional<Address> address = convention.address()) {
        const bool is_usable = !convention.holds_port && ports.is_any();
        placement.hint = is_usable ? address->text() : candidates_near(*address, ports.is_any() ? quiet_ports : ports);
    }
}

/// For a launcher that tells the job's size only through PMIx.
void follow_pmix(std::optional<JobSize> size, Placement& placement) {
    if (!size) {
        reject(assignment_text(pmix_rank_variable, variable_value(pmix_rank_variable)),
               "comes from a launcher that only PMIx can ask for the job's size: install PMIx (on Debian, libpmix-dev) "
               "and build tutti with it, or set TUTTI_RANK, TUTTI_SIZE and TUTTI_COORDINATOR");
    }
    placement.size = size->ranks;
    placement.rank = required_number(pmix_rank_variable, pmix_rank_variable, 0, size->ranks - 1);
    placement.launcher = "prterun";
    placement.channel = Placement::Channel::pmix;
    placement.is_one_host = size->local_ranks == size->ranks;
    placement.identity = variable_value("PMIX_NAMESPACE");
}

/// Returns whether another launcher's variables place this rank.
bool follow_other_launcher(Ports ports, std::optional<JobSize> (*ask_size)(), Placement& placement) {
    const auto* const found = std::ranges::find_if(conventions, [](const Convention& convention) {
        return is_set(convention.marker) || (is_set(convention.rank) && is_set(convention.size));
    });
    // In a Slurm allocation prterun starts its daemons with srun, whose variables the ranks then inherit.
    const bool is_pmix = is_set(pmix_rank_variable) &&
                         (found == conventions.end() || (found == &conventions.back() && is_set("PRTE_LAUNCHED")));
    const bool is_placed = is_pmix || found != conventions.end();
    if (is_pmix) {
        follow_pmix(ask_size(), placement);
    } else if (is_placed) {
        follow(*found, ports, placement);
    }
    // Job scripts often export a size alone, for a program that gets its rank from srun.
    for (const Convention& passed : std::span(conventions.begin(), found)) {
        const bool agrees = is_placed && number_in<int>(variable_value(passed.size)) == placement.size;
        if (is_set(passed.size) && !agrees) reject_partial(passed.rank, passed.size);
    }
    return is_placed;
}

/// One launcher may start another's job of one rank on purpose, but stale variables are likelier.
void warn_of_hidden_job() {
    for (const Convention& convention : conventions) {
        if (!is_set(convention.rank) || !is_set(convention.size) || variable_value(convention.size) == "1") continue;
        return log_warning(
            fmt::format("this process runs as a job of one rank, although {} has {}: unset the variables of "
                        "the launcher that comes before it",
                        convention.launcher, assignment_text(convention.size, variable_value(convention.size))));
    }
}

std::string checked_address(std::string address, std::string_view subject) {
    Address::parse_list(address, subject);
    return address;
}

std::string coordinator_from_variable() {
    const std::string address = variable_value(coordinator_variable);
    return address.empty() ? "" : checked_address(address, assignment_text(coordinator_variable, address));
}

/// `placement` has the coordinator and the key, if any were given.
Placement follow_variables(Placement placement, Ports ports, std::optional<JobSize> (*ask_size)()) {
    if (follow_own_variables(placement) || follow_other_launcher(ports, ask_size, placement)) {
        if (placement.size == 1 && !placement.is_launched) warn_of_hidden_job();
        return placement;
    }
    for (const char* marker : {coordinator_variable, "PMI_ID", "PMI_FD"}) {
        if (is_set(marker)) reject_partial(rank_variable, marker);
    }
    // These are 0 in a batch script, or where they only choose a device.
    for (const auto& [marker, size] :
         {std::pair("SLURM_PROCID", "SLURM_STEP_NUM_TASKS"), {"LOCAL_RANK", "WORLD_SIZE"}}) {
        if (is_set(marker) && variable_value(marker) != "0") reject_partial(size, marker);
    }
    return placement;
}

/// The value of a field, or else of its variable unless that is null.
int number_from_code(std::string_view name, std::optional<int> field, const char* variable, int lowest, int highest) {
    if (field && *field >= lowest && *field <= highest) return *field;
    if (field) {
        reject(fmt::format("Config::{} = {}", name, *field),
               fmt::format("is not a whole number from {} to {}", lowest, highest));
    }
    if (is_set(variable)) return required_number(variable, variable, lowest, highest);
    reject(fmt::format("Config::{}", name), "has no value: joining from code needs both the rank and the size");
}

/// For a `config` with a rank, a size or a store.
Placement follow_config(const Config& config, Placement placement) {
    if (config.store && config.coordinator)
        reject("Config::coordinator", "cannot be given with a store, through which rank 0 tells its own address");
    placement.size = number_from_code("size", config.size, config.store ? nullptr : size_variable, 1, most_ranks);
    placement.rank =
        number_from_code("rank", config.rank, config.store ? nullptr : rank_variable, 0, placement.size - 1);
    placement.virtual_host = variable_value(virtual_host_variable);
    placement.store = config.store;
    placement.is_from_code = true;
    if (config.store) return placement;

    const std::string inherited = coordinator_from_variable();
    if (variable_value(launched_variable) == "1" && placement.coordinator.empty()) {
        // The launcher's coordinator serves its own job, and no other. A job of one needs none.
        placement.is_launched = config.size != 1 && number_in<int>(variable_value(size_variable)) == placement.size;
        placement.is_from_code = !placement.is_launched;
        if (placement.is_launched) placement.coordinator = inherited;
    } else if (placement.coordinator.empty()) {
        placement.coordinator = inherited;
    }
    if (placement.coordinator.empty() && !placement.is_alone()) {
        reject("Config::coordinator",
               fmt::format("has no value: a job of {} ranks needs the address of rank 0, such as "
                           "node0:29400, or a Config::store",
                           placement.size));
    }
    return placement;
}

}  // namespace

Placement read_placement(Ports ports, std::optional<JobSize> (*ask_size)()) {
    return follow_variables({.coordinator = coordinator_from_variable()}, ports, ask_size);
}

Placement read_placement(const Config& config, Ports ports) {
    if (config.key && config.key->empty()) reject("Config::key", "is empty: give all ranks the same secret text");
    Placement given{.key = config.key.value_or("")};
    if (config.coordinator)
        given.coordinator = checked_address(*config.coordinator, "Config::coordinator = " + quote(*config.coordinator));
    // The launcher's own address means the launcher's job, as if it had not been given.
    if (!config.store && variable_value(launched_variable) == "1" &&
        given.coordinator == variable_value(coordinator_variable))
        given.coordinator.clear();
    if (variable_value(launched_variable) == "1" && is_set(min_ranks_variable))
        given.min_ranks = required_number(min_ranks_variable, launched_variable, 1, most_ranks);
    if (config.rank || config.size || config.store) return follow_config(config, std::move(given));

    const bool has_own_address = !given.coordinator.empty();
    if (!has_own_address) given.coordinator = coordinator_from_variable();
    Placement placement = follow_variables(std::move(given), ports, pmix_job_size);
    if (!has_own_address) return placement;
    if (placement.replaces || (placement.size == 1 && placement.launcher.empty() && !is_set(rank_variable)))
        reject("Config::rank", "has no value: joining from code needs both the rank and the size");
    placement.is_from_code = true;
    placement.is_launched = false;
    placement.channel = Placement::Channel::none;
    return placement;
}

std::string batch_job() {
    constexpr std::array variables{"SLURM_JOB_ID", "PBS_JOBID", "LSB_JOBID"};
    const auto* const found = std::ranges::find_if(variables, is_set);
    return found == variables.end() ? "" : assignment_text(*found, variable_value(*found));
}

std::vector<std::string> placement_variables() {
    return {rank_variable,     size_variable,        local_rank_variable, virtual_host_variable, launched_variable,
            replaces_variable, coordinator_variable, key_variable,        min_ranks_variable};
}

}  // namespace tutti::detail
