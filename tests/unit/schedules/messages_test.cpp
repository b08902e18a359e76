#include <doctest/doctest.h>

#include "actors/sets/set_messages.hpp"
#include "unit/schedules/verifier.hpp"

namespace tutti::detail {
namespace {

TEST_CASE("the schedule of a large message is sound, and goes from the sender to the receiver in one step") {
    const Algorithm* const algorithm = find_algorithm(Collective::broadcast, SetMessages::paired_algorithm);
    REQUIRE(algorithm != nullptr);
    const Topology pair{.size = 2};
    const auto schedules =
        for_each_rank(2, [&](int rank) { return build_schedule(*algorithm, {pair, rank, 0}, true); });
    const Verdict verdict = verify(schedules, {Collective::broadcast, 0, InPlace::everywhere});
    CHECK_MESSAGE(verdict.defect == Defect::none, verdict.explanation);
    for (const int rank : {0, 1}) {
        REQUIRE(schedules[rank].steps.size() == 1);
        CHECK(schedules[rank].steps[0].action == (rank == 0 ? Action::send : Action::receive));
    }
}

}  // namespace
}  // namespace tutti::detail
