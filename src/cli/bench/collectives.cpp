#include "cli/bench/collectives.hpp"

#include <array>

namespace tutti::detail {

namespace {

double others_share(double ranks) { return (ranks - 1) / ranks; }

template <class ValuesFor>
Parts part_per_rank(const CheckData& data, ValuesFor values_for) {
    Parts parts;
    for (int rank = 0; rank < data.ranks; ++rank) parts.push_back(values_for(rank));
    return parts;
}

Parts own_contribution(const Trial& trial, const CheckData& data) { return {data.input(trial.set.rank())}; }
Parts reduced(const Trial& /*trial*/, const CheckData& data) { return {data.reduced()}; }
Parts own_message(const Trial& trial, const CheckData& data) { return {data.message_from(trial.set.rank())}; }

Parts all_messages(const Trial& /*trial*/, const CheckData& data) {
    return part_per_rank(data, [&](int from) { return data.message_from(from); });
}

Parts message_for_each(const Trial& trial, const CheckData& data) {
    return part_per_rank(data, [&](int to) { return data.block(to).message_from(trial.set.rank()); });
}

template <auto RootParts>
Parts on_root_alone(const Trial& trial, const CheckData& data) {
    return trial.is_root() ? RootParts(trial, data) : Parts{};
}

constexpr BenchCollective allreduce{
    .name = "allreduce",
    .reduces = true,
    .bus_factor = [](double ranks) { return 2 * others_share(ranks); },
    .start = [](const Trial& trial) { return trial.set.allreduce(trial.in, trial.out, {.op = trial.op}); },
    .bare = bare_allreduce,
    .input = own_contribution,
    .output = reduced,
};

constexpr BenchCollective reduce{
    .name = "reduce",
    .reduces = true,
    .has_root = true,
    .start =
        [](const Trial& trial) { return trial.set.reduce(trial.in, trial.out, {.root = trial.root, .op = trial.op}); },
    .bare = bare_reduce,
    .input = own_contribution,
    .output = on_root_alone<reduced>,
};

constexpr BenchCollective reduce_scatter{
    .name = "reduce_scatter",
    .reduces = true,
    .input_has_blocks = true,
    .bus_factor = others_share,
    .start = [](const Trial& trial) { return trial.set.reduce_scatter(trial.in, trial.out, {.op = trial.op}); },
    .bare = bare_reduce_scatter,
    .input =
        [](const Trial& trial, const CheckData& data) {
            return part_per_rank(data, [&](int to) { return data.block(to).input(trial.set.rank()); });
        },
    .output = [](const Trial& trial, const CheckData& data) { return Parts{data.block(trial.set.rank()).reduced()}; },
};

constexpr BenchCollective broadcast{
    .name = "broadcast",
    .has_root = true,
    .has_out_of_place = false,
    .start = [](const Trial& trial) { return trial.set.broadcast(trial.out, {.root = trial.root}); },
    .bare = bare_broadcast,
    .input = on_root_alone<own_message>,
    .output = [](const Trial& trial, const CheckData& data) { return Parts{data.message_from(trial.root)}; },
};

constexpr BenchCollective allgather{
    .name = "allgather",
    .output_has_blocks = true,
    .bus_factor = others_share,
    .start = [](const Trial& trial) { return trial.set.allgather(trial.in, trial.out); },
    .bare = bare_allgather,
    .input = own_message,
    .output = all_messages,
};

constexpr BenchCollective gather{
    .name = "gather",
    .has_root = true,
    .output_has_blocks = true,
    .bus_factor = others_share,
    .start = [](const Trial& trial) { return trial.set.gather(trial.in, trial.out, {.root = trial.root}); },
    .bare = bare_gather,
    .input = own_message,
    .output = on_root_alone<all_messages>,
};

constexpr BenchCollective scatter{
    .name = "scatter",
    .has_root = true,
    .input_has_blocks = true,
    .bus_factor = others_share,
    .start = [](const Trial& trial) { return trial.set.scatter(trial.in, trial.out, {.root = trial.root}); },
    .bare = bare_scatter,
    .input = on_root_alone<message_for_each>,
    .output = [](const Trial& trial,
                 const CheckData& data) { return Parts{data.block(trial.set.rank()).message_from(trial.root)}; },
};

constexpr BenchCollective alltoall{
    .name = "alltoall",
    .input_has_blocks = true,
    .output_has_blocks = true,
    .bus_factor = others_share,
    .start = [](const Trial& trial) { return trial.set.alltoall(trial.in, trial.out); },
    .bare = bare_alltoall,
    .input = message_for_each,
    .output = [](const Trial& trial,
                 const CheckData& data) { return all_messages(trial, data.block(trial.set.rank())); },
};

constexpr BenchCollective sendrecv{
    .name = "sendrecv",
    .has_in_place = false,
    .start = [](const Trial& trial) { return trial.set.receive(trial.out, trial.previous_rank()); },
    .start_second = [](const Trial& trial) { return trial.set.send(trial.in, trial.next_rank()); },
    .bare = bare_sendrecv,
    .input = own_message,
    .output = [](const Trial& trial, const CheckData& data) { return Parts{data.message_from(trial.previous_rank())}; },
};

constexpr BenchCollective barrier{
    .name = "barrier",
    .moves_data = false,
    .has_out_of_place = false,
    .start = [](const Trial& trial) { return trial.set.barrier(); },
};

}  // namespace

std::span<const BenchCollective> bench_collectives() {
    static constexpr std::array all{allreduce, reduce,  reduce_scatter, broadcast, allgather,
                                    gather,    scatter, alltoall,       sendrecv,  barrier};
    return all;
}

Task<> make_calls(const BenchCollective& collective, const Trial& trial, int calls) {
    for (int call = 0; call < calls; ++call) {
        Future<> first = collective.start(trial);
        if (collective.start_second != nullptr) co_await collective.start_second(trial);
        co_await first;
    }
}

}  // namespace tutti::detail
