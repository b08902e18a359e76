#include "collectives/engine/plan.hpp"

#include <doctest/doctest.h>

#include <algorithm>
#include <cstddef>
#include <numeric>
#include <tuple>
#include <vector>

#include "collectives/operations/block_table.hpp"
#include "collectives/operations/plain_arguments.hpp"

using namespace tutti::detail;

namespace {

constexpr std::size_t block_bytes = 24;
constexpr std::size_t stride = 40;  // between the buffers of a list

/// Seven ranks on three hosts.
Membership member_of_seven(int rank) {
    Membership set;
    set.assign_members({0, 1, 2, 3, 4, 5, 6});
    set.rank = rank;
    set.topology = {.size = 7, .one_host = false, .groups = {{0, 1, 2}, {3, 4}, {5, 6}}};
    return set;
}

Plan plan_of(const CollectiveArguments& arguments, const Schedule& schedule, const Membership& set) {
    Plan plan;
    plan.assign(Segmentation(arguments, schedule, set.topology, set.members), 0);
    return plan;
}

std::size_t bytes_copied(const Plan& plan) {
    return std::accumulate(plan.steps.begin(), plan.steps.end(), std::size_t{0},
                           [](std::size_t sum, const PlanStep& step) { return sum + (step.peer < 0 ? step.size : 0); });
}

auto messages_of(const Plan& plan) {
    std::vector<std::tuple<Action, int, std::uint32_t, std::size_t>> messages;
    for (const PlanStep& step : plan.steps) {
        if (step.peer >= 0) messages.emplace_back(step.action, step.peer, step.step, step.size);
    }
    return messages;
}

/// Whether a step that is not scattered keeps to one buffer of the list.
bool keeps_to_one_buffer(const PlanStep& step, Storage list) {
    const bool uses_list = (step.action != Action::receive && step.from.storage == list) ||
                           (step.action != Action::send && step.to.storage == list);
    return !uses_list || step.size <= block_bytes || step.entries.size() * block_bytes == step.size;
}

/// Returns how many messages are scattered.
std::size_t compare_plans(const Algorithm& algorithm, const Role& role, bool in_place) {
    const Membership set = member_of_seven(role.rank);
    const Schedule schedule = build_schedule(algorithm, role, in_place);
    CollectiveArguments whole = block_arguments(algorithm.collective, {}, {.each = block_bytes}, set, role.root);
    whole.in_place = in_place;

    const std::vector<std::byte> memory(stride * set.members.size());
    std::vector<BlockTable::Block> blocks;
    for (std::size_t at = 0; at < memory.size(); at += stride) blocks.push_back({&memory[at], block_bytes});
    BlockTable table;
    CollectiveArguments listed = whole;
    const bool gathers = algorithm.collective == Collective::allgather || algorithm.collective == Collective::gather;
    (gathers ? listed.output : listed.input) = table.assign(blocks);
    if (algorithm.collective == Collective::alltoall) listed.output = listed.input;

    const Plan usual = plan_of(whole, schedule, set);
    const Plan plan = plan_of(listed, schedule, set);
    CHECK(plan.scratch_bytes == usual.scratch_bytes);
    CHECK(bytes_copied(plan) == bytes_copied(usual));
    CHECK(messages_of(plan) == messages_of(usual));
    CHECK(std::ranges::all_of(plan.steps, [&](const PlanStep& step) {
        return keeps_to_one_buffer(step, gathers ? Storage::output : Storage::input);
    }));
    return std::ranges::count(plan.steps, PlanStep::Route::scattered_message, &PlanStep::route);
}

}  // namespace

TEST_CASE("a list of buffers takes the messages, the copies and the scratch memory of one long buffer") {
    const Topology topology = member_of_seven(0).topology;
    std::size_t scattered = 0;
    for (const Algorithm& algorithm : algorithms()) {
        if (!is_in_blocks(algorithm.collective)) continue;
        for (int rank = 0; rank < topology.size; ++rank) {
            for (const bool in_rank_order : {false, true}) {
                INFO(algorithm.name, " for collective ", static_cast<int>(algorithm.collective), " on rank ", rank);
                for (const bool in_place : {false, true})
                    scattered += compare_plans(algorithm, {topology, rank, 3, in_rank_order}, in_place);
            }
        }
    }
    CHECK(scattered > 0);
}

TEST_CASE("the longer segments of a set with helpers keep to a lane's scratch memory") {
    std::size_t longer = 0;
    for (const Algorithm& algorithm : algorithms()) {
        for (const int size : {1, 2, 3, 5, 8}) {
            for (int turn = 0; turn < 2 * size; ++turn) {
                INFO(algorithm.name, " for collective ", static_cast<int>(algorithm.collective), ", ", turn, " of ",
                     size);
                Membership set = member_of_seven(turn / 2);
                set.members.resize(size);
                set.topology = {.size = size, .caches = {.own = 2 << 20, .share = 64 << 20}};
                const Schedule schedule = build_schedule(algorithm, {set.topology, set.rank}, turn % 2 == 1);
                const CollectiveArguments arguments =
                    is_in_blocks(algorithm.collective)
                        ? block_arguments(algorithm.collective, {}, {.each = 64 << 20}, set)
                        : whole_arguments(algorithm.collective, {}, 64 << 20);
                const std::size_t usual = Segmentation(arguments, schedule, set.topology, set.members).segment_length;
                set.topology.has_helpers = true;
                if (Segmentation(arguments, schedule, set.topology, set.members).segment_length == usual) continue;
                ++longer;
                CHECK(plan_of(arguments, schedule, set).scratch_bytes <= 4 << 20);
            }
        }
    }
    CHECK(longer > 0);
}

TEST_CASE("a set finds the rank of each member, in whatever order it has them") {
    Membership set;
    set.assign_members({9, 1, 4, 0});
    for (int rank = 0; rank < 4; ++rank) CHECK(set.rank_of(set.members[rank]) == rank);
    for (const int outsider : {-1, 2, 3, 10}) CHECK(set.rank_of(outsider) == -1);
}
