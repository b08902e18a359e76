// How the members agree on what follows a call of the body.
#pragma once

#include <tutti/process_set.hpp>
#include <tutti/task.hpp>

#include <exception>

namespace tutti::train::detail {

/// How a call of the body has ended on one member.
struct AttemptResult {
    std::exception_ptr error{};
    bool has_grown = false;  ///< Replacements were admitted.
};

struct NextAction {
    ProcessSet survivors;
    bool is_over;
};

/// Called by all of `set` that are not lost, whether it has failed or not. All get the same, or all throw.
Task<NextAction> agree_on_next_action(ProcessSet set, AttemptResult result);

}  // namespace tutti::train::detail
