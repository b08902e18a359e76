// What users type: hosts, settings, addresses and tuning tables. All of it is only parsed: nothing is looked up or
// connected to.
#include <cstdlib>

#include "bootstrap/environment.hpp"
#include "bootstrap/placement.hpp"
#include "bootstrap/settings.hpp"
#include "bootstrap/tuning_text.hpp"
#include "control/address.hpp"
#include "fuzz/target.hpp"
#include "launcher/hostfile.hpp"

namespace tutti::fuzz {

namespace {

using namespace detail;

void check_host(const HostSlots& host) {
    require(host.slots >= 1 && host.slots <= max_launched_ranks);
    require(!host.name.starts_with('-') && host.name.find_first_of(" \t\n'\"\\$`;&|<>()*?") == std::string::npos);

    std::string text = host.name;
    if (text.find(':') != std::string::npos) text.insert(text.find('@') + 1, "[").append("]");
    const auto again = parse_host_list(text + ":" + std::to_string(host.slots));
    require(again.size() == 1 && again[0].name == host.name && again[0].slots == host.slots);
}

bool accepts_hosts(std::string_view input) {
    const std::string path = scratch_folder() / "hostfile";
    write_file(path, input);
    bool is_accepted = false;
    for (const auto& found : {parsed({Errc::invalid_argument}, [&] { return parse_host_list(input); }),
                              parsed({Errc::invalid_argument}, [&] { return read_hostfile(path); })}) {
        if (!found) continue;
        is_accepted = true;
        require(!found->empty());
        for (const HostSlots& host : *found) check_host(host);
    }
    return is_accepted;
}

Inputs host_seeds() {
    return {"a:4,me@b.example:4,[fd00::1%eth0]:2,::1", "n[001,003-004]:2,r[1-2]-n[8-10]",
            "\xEF\xBB\xBF# two\r\na slots=2 max_slots = 4\nfd00::1:2 max-slots=3 # comment\n\nb:3\n"};
}

/// Stands in for the environment while it lives. Each line of the text is an entry.
class PretendEnvironment {
public:
    explicit PretendEnvironment(std::string_view text) {
        while (!text.empty()) lines_.emplace_back(take_until(text, '\n'));
        for (std::string& line : lines_) entries_.push_back(line.data());
        entries_.push_back(nullptr);
        ::environ = entries_.data();
    }
    PretendEnvironment(const PretendEnvironment&) = delete;
    ~PretendEnvironment() { ::environ = real_; }

private:
    char** real_ = ::environ;
    std::vector<std::string> lines_;
    std::vector<char*> entries_;
};

bool accepts_settings(std::string_view input) {
    const PretendEnvironment environment(input);
    for (const std::string& warning : unknown_variable_warnings()) require(warning.find("TUTTI_") != std::string::npos);

    const auto read = parsed({Errc::invalid_argument}, [] { return read_settings({}); });
    if (!read) return false;
    for (const auto duration : {read->timeout, read->stall_warning, read->liveness, read->startup_timeout}) {
        require(duration.count() > 0 && duration <= std::chrono::years(1));
    }
    require(read->lanes.value_or(1) >= 1 && read->lanes.value_or(1) <= most_lanes && read->group_size.value_or(1) >= 1);
    require(read->interfaces.size() <= most_lanes && read->ports.first <= read->ports.last);

    const auto ask_size = [] { return std::optional(JobSize{4, 2}); };
    const auto place = parsed({Errc::invalid_argument}, [&] { return read_placement(read->ports, ask_size); });
    require(!place || (place->rank >= 0 && place->size > 0));
    return place.has_value();
}

Inputs setting_seeds() {
    Inputs seeds{
        "TUTTI_TIMEOUT=1.5min\nTUTTI_LIVENESS= 200ms\nTUTTI_ALGORITHM=ring\nTUTTI_LANES=2\nTUTTI_GPU=Off\nTUTTI_LANE=1",
        "TUTTI_INTERFACE=a, b\nTUTTI_PORTS=50000-50100\nTUTTI_GROUP_SIZE=4\nTUTTI_STARTUP_TIMEOUT=1h",
        "TUTTI_RANK=1\nTUTTI_SIZE=2\nTUTTI_COORDINATOR=@job\nTUTTI_VIRTUAL_HOST=1",
        "RANK=1\nWORLD_SIZE=4\nLOCAL_WORLD_SIZE=2\nMASTER_ADDR=node0\nMASTER_PORT=29500\nTORCHELASTIC_RUN_ID=x",
        "OMPI_COMM_WORLD_RANK=1\nOMPI_COMM_WORLD_SIZE=2\nOMPI_COMM_WORLD_LOCAL_SIZE=2\nPMIX_RANK=1\nPMIX_NAMESPACE=n",
        "SLURM_PROCID=0\nSLURM_STEP_NUM_TASKS=2\nSLURM_STEP_NUM_NODES=1\nSLURM_JOB_ID=7\nSLURM_STEP_ID=0",
        "PADDLE_TRAINER_ID=0\nPADDLE_TRAINERS_NUM=2\nPADDLE_TRAINER_ENDPOINTS=a:1,b:2",
        "",
    };
    for (const std::string& variable : setting_variables()) seeds.back() += variable + "=auto\n";
    return seeds;
}

bool accepts_addresses(std::string_view input) {
    const auto list = parsed({Errc::invalid_argument}, [&] { return Address::parse_list(input, "it"); });
    for (const Address& address : list.value_or(std::vector<Address>())) {
        require(address.is_unix() == (address.port == 0));
        const Address again = Address::parse(address.text(), "it");
        require(again.host == address.host && again.port == address.port);
    }
    return list.has_value();
}

Inputs address_seeds() { return {"node0:29400,[fd00::1%eth0]:1", "@name"}; }

bool accepts_tuning(std::string_view input) {
    const auto table = parsed({Errc::invalid_argument}, [&] { return parse_tuning(input, "it"); });
    if (!table) return false;
    require(parse_tuning(tuning_text(*table), "it") == *table);
    for (const TuningEntry& entry : *table)
        require(parse_tuning(with_rules(input, "it", entry.shape, {}, {}), "it") == *table);
    return true;
}

Inputs tuning_seeds() {
    return {
        "tutti-tuning 1\r\nshape 2x8 1x4 crowded group_size=2\nallreduce 0 12K star # fast\nallreduce 12K max ring\n"
        "shape 1x2\nalltoall 0 max pairwise\n"};
}

}  // namespace

const Target hosts{"hosts", accepts_hosts, host_seeds};
const Target settings{"settings", accepts_settings, setting_seeds};
const Target addresses{"addresses", accepts_addresses, address_seeds};
const Target tuning{"tuning", accepts_tuning, tuning_seeds};

}  // namespace tutti::fuzz
