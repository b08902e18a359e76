// Proves that a set's schedules do what their collective promises, by running them on symbols instead of numbers.
#pragma once

#include <cstdint>
#include <span>
#include <string>
#include <vector>

#include "collectives/algorithms/algorithms.hpp"

namespace tutti::detail {

enum class Defect : std::uint8_t {
    none,
    malformed,              ///< A round, a peer or the chunk count breaks the rules of schedule.hpp.
    out_of_bounds,          ///< Chunks lie outside the segment or their scratch buffer.
    wrong_form,             ///< Elements would be taken for a partial result, or the other way round.
    wrong_ordinal,          ///< An ordinal does not count the chunks that went before.
    unpaired,               ///< A send has no receive of as many chunks, or a receive no send.
    absent_chunk,           ///< A step uses a chunk of the input or the output that its rank does not have.
    wrong_length,           ///< A chunk goes where one of another length may belong.
    overlap,                ///< A step writes what another uses at the same time.
    input_written,          ///< A step writes the input, or reads it after the output has replaced it.
    deadlock,               ///< Ranks wait for each other, when no send is buffered.
    unwritten_read,         ///< A step reads what nothing wrote.
    final_operand,          ///< A final result is reduced again.
    repeated_contribution,  ///< A member's input counts twice.
    missing_contribution,   ///< A result becomes final without some member's input.
    different_trees,        ///< Ranks reduce in different orders, and so may get different bits.
    out_of_order,           ///< A reduction that must keep rank order joins ranks that are not adjacent, or swaps them.
    wrong_result,           ///< The output is not what the collective promises.
    early_exit,             ///< A rank can leave a barrier before another has entered.
};

struct Verdict {
    Defect defect = Defect::none;
    std::string explanation{};
};

/// The ranks on which the input is the output.
enum class InPlace : std::uint8_t { nowhere, everywhere, on_even_ranks };

struct Problem {
    Collective collective;
    int root = 0;
    InPlace in_place = InPlace::nowhere;
    bool reproducible = false;   ///< Every result must come from the one tree that reproducible mode uses.
    bool in_rank_order = false;  ///< A scan must be so in any case.

    constexpr bool is_in_place(int rank) const noexcept {
        return in_place == InPlace::everywhere || (in_place == InPlace::on_even_ranks && rank % 2 == 0);
    }
};

inline constexpr int most_verified_ranks = 512;

/// The first defect that it finds. `schedules[r]` is rank r's.
Verdict verify(std::span<const Schedule> schedules, const Problem& problem);

/// The schedules that `build(rank)` makes for a set of `size`.
template <class Build>
std::vector<Schedule> for_each_rank(int size, Build build) {
    std::vector<Schedule> schedules;
    schedules.reserve(size);
    for (int rank = 0; rank < size; ++rank) schedules.push_back(build(rank));
    return schedules;
}

}  // namespace tutti::detail
