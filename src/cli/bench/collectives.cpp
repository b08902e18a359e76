#include "cli/bench/collectives.hpp"

#include <array>

namespace tutti::detail {

namespace {

constexpr Collective allreduce{
    .name = "allreduce",
    .reduces = true,
    .has_out_of_place = true,
    .bus_factor = [](double ranks) { return 2 * (ranks - 1) / ranks; },
    .start = [](const Trial& trial) { return trial.set.allreduce(trial.in, trial.out, {.op = trial.op}); },
    .prepare =
        [](const Trial& trial, const CheckData& data) {
            poison(trial.out, data.reduced());
            fill(trial.in, data.input(trial.set.rank()));
            return data.reduced();
        },
};

constexpr Collective broadcast{
    .name = "broadcast",
    .has_root = true,
    .start = [](const Trial& trial) { return trial.set.broadcast(trial.out, {.root = trial.root}); },
    .prepare =
        [](const Trial& trial, const CheckData& data) {
            Values message = data.message_from(trial.root);
            (trial.set.rank() == trial.root ? fill : poison)(trial.out, message);
            return message;
        },
};

constexpr Collective barrier{
    .name = "barrier",
    .moves_data = false,
    .start = [](const Trial& trial) { return trial.set.barrier(); },
};

}  // namespace

std::span<const Collective> bench_collectives() {
    static constexpr std::array all{allreduce, broadcast, barrier};
    return all;
}

}  // namespace tutti::detail
