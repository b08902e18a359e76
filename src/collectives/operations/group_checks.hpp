#pragma once

#include <span>

#include "collectives/operations/checks.hpp"

namespace tutti::detail {

/// No output may overlap a buffer of another pair.
void check_pairs_apart(std::span<const View> inputs, std::span<const View> outputs);

/// Calls `check(input, output)` for each pair of a group, and says which pair it was if that throws `BadArgument`.
template <class Check>
void check_group(std::span<const View> inputs, std::span<const View> outputs, Check check) {
    if (inputs.size() != outputs.size()) refuse("passed {} inputs but {} outputs", inputs.size(), outputs.size());
    std::size_t index = 0;
    try {
        for (; index < inputs.size(); ++index) check(inputs[index], outputs[index]);
    } catch (const BadArgument& bad) {
        if (inputs.size() == 1) throw;
        refuse("{} (buffer {} of the group)", bad.what(), index);
    }
    check_pairs_apart(inputs, outputs);
}

}  // namespace tutti::detail
