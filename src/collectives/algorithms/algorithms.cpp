#include "collectives/algorithms/algorithms.hpp"

#include "collectives/algorithms/in_place.hpp"
#include "collectives/algorithms/table.hpp"

namespace tutti::detail {

std::span<const Algorithm> algorithms() noexcept { return table::entries; }

const Algorithm* find_algorithm(Collective collective, std::string_view name) noexcept {
    const std::size_t position = table::position_of(collective, name);
    return position < table::entries.size() ? &table::entries[position] : nullptr;
}

Schedule build_schedule(const Algorithm& algorithm, const Role& role, bool in_place) {
    Schedule schedule = algorithm.build(role);
    if (in_place) protect_input(schedule);
    return schedule;
}

}  // namespace tutti::detail
