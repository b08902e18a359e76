#pragma once

#include <doctest/doctest.h>
#include <hwy/targets.h>

#include <cstdint>
#include <string>

#include "collectives/kernels/kernels.hpp"

namespace tutti::detail {

/// Runs `test` once for each Highway target that is built and that this CPU has. A `Reduction` that `test` makes uses
/// that target.
template <class Test>
void on_each_target(Test test) {
    struct Choice {
        explicit Choice(std::int64_t target) { choose(target); }
        ~Choice() { choose(0); }

        static void choose(std::int64_t target) {
            hwy::SetSupportedTargetsForTest(target);
            chosen_kernels = nullptr;
        }
    };
    for (const std::int64_t target : hwy::SupportedAndGeneratedTargets()) {
        const Choice choice(target);
        INFO("target ", std::string(hwy::TargetName(target)));
        test();
    }
}

}  // namespace tutti::detail
