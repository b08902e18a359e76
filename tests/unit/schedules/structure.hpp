// The verifier's checks that need not run the schedules. Each throws a `Rejection`.
#pragma once

#include <cstddef>
#include <span>
#include <utility>
#include <vector>

#include "base/text.hpp"
#include "unit/schedules/verifier.hpp"

namespace tutti::detail {

struct Rejection {
    Verdict verdict;
};

template <class... Arguments>
[[noreturn]] void reject(Defect defect, int rank, fmt::format_string<Arguments...> format, Arguments&&... arguments) {
    const std::string what = fmt::format(format, std::forward<Arguments>(arguments)...);
    throw Rejection{{defect, fmt::format("rank {} {}", rank, what)}};
}

constexpr bool receives(const Step& step) noexcept {
    return step.action == Action::receive || step.action == Action::receive_reduce;
}

/// Calls `use(place, writes)` for each place that `step` reads or writes.
template <class Use>
void for_each_place(const Step& step, Use use) {
    if (step.action != Action::receive) use(step.from, false);
    if (step.action != Action::send) use(step.to, true);
}

constexpr bool lies_within(Chunks inner, Chunks outer) noexcept {
    return inner.count > 0 && inner.first >= outer.first && inner.end() <= outer.end();
}

/// Gives each chunk of each place of one rank a number. In place, the input has the output's numbers.
class Addresses {
public:
    Addresses(const Schedule& schedule, bool in_place);

    std::size_t count() const noexcept { return count_; }
    std::size_t of(Place place, int chunk) const noexcept;

private:
    std::size_t input_;
    std::vector<std::size_t> planes_;
    std::size_t count_;
};

/// Checks one rank's rounds, peers, ordinals, bounds and forms, and that no steps of a round overlap.
void check_structure(std::span<const Schedule> schedules, int rank, bool in_place);

/// For each rank and each of its steps that receives, the index of the matching send among its peer's steps.
using Pairing = std::vector<std::vector<std::size_t>>;

Pairing pair_transfers(std::span<const Schedule> schedules);

}  // namespace tutti::detail
