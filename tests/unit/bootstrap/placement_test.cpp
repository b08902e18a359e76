// Other launchers' variables are imitated here. tests/system/joining and scripts/try-launchers run real ones.
#include "bootstrap/placement.hpp"

#include "bootstrap/environment.hpp"
#include "control/address.hpp"
#include "unit/bootstrap/variables.hpp"

using namespace tutti;
using namespace tutti::detail;

namespace {

Variables operator+(Variables first, const Variables& second) {
    for (const auto& [name, value] : second) first[name] = value;
    return first;
}

Placement placed_by(const Variables& variables, Ports ports = {}) {
    use_only(variables);
    return read_placement(ports, [] { return std::optional(JobSize{12, 4}); });
}

const Variables by_hand{{"TUTTI_RANK", "1"}, {"TUTTI_SIZE", "9"}, {"TUTTI_COORDINATOR", "node0:1"}, {"TUTTI_KEY", "k"}};
const Variables by_torchrun{{"RANK", "2"}, {"WORLD_SIZE", "9"}, {"MASTER_ADDR", "fd00::1"}, {"MASTER_PORT", "29500"}};
const Variables by_paddle{{"PADDLE_TRAINER_ID", "3"}, {"PADDLE_TRAINERS_NUM", "9"}, {"PADDLE_MASTER", "node0:70"}};
const Variables by_horovod{{"HOROVOD_RANK", "4"},
                           {"HOROVOD_SIZE", "9"},
                           {"HOROVOD_GLOO_RENDEZVOUS_ADDR", "node0"},
                           {"HOROVOD_GLOO_RENDEZVOUS_PORT", "80"}};
const Variables by_mpirun{{"OMPI_COMM_WORLD_RANK", "5"}, {"OMPI_COMM_WORLD_SIZE", "9"}, {"PMIX_RANK", "5"}};
const Variables by_mpiexec{{"PMI_RANK", "6"}, {"PMI_SIZE", "9"}, {"PMI_FD", "5"}};
const Variables by_srun{{"SLURM_PROCID", "7"}, {"SLURM_STEP_NUM_TASKS", "9"}, {"SLURM_STEP_ID", "0"}};

}  // namespace

TEST_CASE("a process without a launcher is a job of one rank, in a Slurm batch script too") {
    CHECK(placed_by({}).is_alone());
    CHECK(placed_by({{"TUTTI_KEY", "k"}}).is_alone());
    CHECK(placed_by({{"SLURM_JOB_ID", "8"}, {"SLURM_PROCID", "0"}, {"SLURM_NTASKS", "4"}}).is_alone());
}

TEST_CASE("the variables of `tutti run` place a rank") {
    const Placement placement =
        placed_by(by_hand + Variables{{"TUTTI_LOCAL_RANK", "0"}, {"TUTTI_VIRTUAL_HOST", "1"}, {"TUTTI_LAUNCHED", "1"}});
    CHECK(placement.rank == 1);
    CHECK(placement.size == 9);
    CHECK(placement.coordinator == "node0:1");
    CHECK(placement.virtual_host == "1");
    CHECK(placement.is_launched);
    CHECK(unknown_variable_warnings().empty());
    CHECK_FALSE(placed_by(by_hand).is_launched);
}

TEST_CASE("a launcher wins over those that may have started it") {
    Variables all;
    int rank = 7;
    for (const Variables& inner : {by_srun, by_mpiexec, by_mpirun, by_horovod, by_paddle, by_torchrun, by_hand}) {
        all = all + inner;
        CHECK(placed_by(all).rank == rank--);
        CHECK(placed_by(all).size == 9);
    }
}

TEST_CASE("the coordinator's address follows from the launcher's, away from a port that the launcher holds") {
    CHECK(placed_by(by_torchrun).hint == "[fd00::1]:63284,[fd00::1]:64418,[fd00::1]:61016,[fd00::1]:62150");
    CHECK(placed_by(by_torchrun, {600, 601}).hint == "[fd00::1]:600,[fd00::1]:601");
    CHECK(placed_by(by_horovod).hint.starts_with("node0:61080,"));
    for (const int port : {1, 29500, 61000, 63284, 65535}) {
        const Placement placement = placed_by(by_torchrun + Variables{{"MASTER_PORT", std::to_string(port)}});
        for (const Address& address : Address::parse_list(placement.hint, ""))
            CHECK(std::abs(address.port - port) > 200);
    }
    CHECK(placed_by(by_paddle).hint == "node0:70");
    CHECK(placed_by(by_paddle + Variables{{"PADDLE_TRAINER_ENDPOINTS", "a:1,b:2"}}).hint == "a:1");
    CHECK(placed_by(by_srun).hint.empty());
}

TEST_CASE("a job on one host takes a Unix socket that is named after it") {
    const Variables local = by_srun + Variables{{"SLURM_STEP_NUM_NODES", "1"}};
    CHECK(placed_by(local).hint.starts_with('@'));
    CHECK(placed_by(local).hint == placed_by(local + Variables{{"SLURM_PROCID", "0"}}).hint);
    CHECK(placed_by(local).hint != placed_by(local + Variables{{"SLURM_STEP_ID", "1"}}).hint);
    CHECK(placed_by(by_torchrun + Variables{{"LOCAL_WORLD_SIZE", "9"}}).hint.starts_with('@'));
}

TEST_CASE("only the launcher that places a rank lends it a channel") {
    CHECK(placed_by(by_mpirun).channel == Placement::Channel::pmix);
    CHECK(placed_by(by_mpiexec + Variables{{"PMIX_RANK", "0"}}).channel == Placement::Channel::pmi);
    CHECK(placed_by(by_mpirun + by_torchrun).channel == Placement::Channel::none);
    CHECK(placed_by(by_srun).channel == Placement::Channel::none);
}

TEST_CASE("prterun's ranks get their size through PMIx, inside a Slurm step too") {
    const Variables by_prterun{{"PMIX_RANK", "11"}, {"PRTE_LAUNCHED", "1"}};
    for (const Variables& variables :
         {by_prterun, by_srun + by_prterun, by_prterun + Variables{{"WORLD_SIZE", "12"}}}) {
        const Placement placement = placed_by(variables);
        CHECK(placement.rank == 11);
        CHECK(placement.size == 12);
        CHECK(placement.channel == Placement::Channel::pmix);
    }
    CHECK(placed_by(by_srun + Variables{{"PMIX_RANK", "7"}}).size == 9);
    use_only(by_prterun);
    check_refused([] { read_placement({}, [] { return std::optional<JobSize>(); }); }, "PMIX_RANK");
}

TEST_CASE("a partial environment is refused, with the variable that is missing") {
    const std::map<std::string, Variables> cases{{"TUTTI_RANK", by_hand},
                                                 {"TUTTI_SIZE", by_hand},
                                                 {"TUTTI_COORDINATOR", by_hand},
                                                 {"RANK", by_torchrun},
                                                 {"WORLD_SIZE", by_torchrun},
                                                 {"MASTER_PORT", by_torchrun},
                                                 {"PADDLE_TRAINERS_NUM", by_paddle},
                                                 {"HOROVOD_RANK", by_horovod},
                                                 {"OMPI_COMM_WORLD_SIZE", by_mpirun},
                                                 {"PMI_RANK", by_mpiexec},
                                                 {"SLURM_STEP_NUM_TASKS", by_srun}};
    for (const auto& entry : cases) {
        Variables variables = entry.second;
        variables.erase(entry.first);
        check_refused([&] { placed_by(variables); }, entry.first);
    }
    check_refused([] { placed_by({{"TUTTI_COORDINATOR", "@job"}}); }, "TUTTI_RANK");
    check_refused([] { placed_by({{"SLURM_PROCID", "3"}, {"SLURM_NTASKS", "4"}}); }, "SLURM_STEP_NUM_TASKS");
    check_refused([] { placed_by(by_hand + Variables{{"TUTTI_LAUNCHED", "1"}, {"TUTTI_KEY", ""}}); }, "TUTTI_KEY");
    check_refused([] { placed_by({{"LOCAL_RANK", "1"}}); }, "WORLD_SIZE");
    check_refused([] { placed_by({{"PMI_ID", "0"}}); }, "TUTTI_RANK");
}

TEST_CASE("a size that a job script exports must agree with the launcher's") {
    CHECK(placed_by(by_srun + Variables{{"WORLD_SIZE", "9"}}).rank == 7);
    check_refused([] { placed_by(by_srun + Variables{{"WORLD_SIZE", "18"}}); }, "RANK");
}

TEST_CASE("a malformed placement is refused") {
    for (const char* rank : {"", "9", "-1", "1x", "99999999999"}) {
        check_refused([&] { placed_by(by_hand + Variables{{"TUTTI_RANK", rank}}); }, "TUTTI_RANK");
    }
    check_refused([] { placed_by(by_hand + Variables{{"TUTTI_SIZE", "2000000000"}}); }, "TUTTI_SIZE");
    check_refused([] { placed_by(by_hand + Variables{{"TUTTI_COORDINATOR", "node0"}}); }, "TUTTI_COORDINATOR");
}
