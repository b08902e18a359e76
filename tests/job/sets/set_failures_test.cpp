// How a set fails, and whom that concerns. It takes at least four ranks.
#include <tutti/detail/call_checks.hpp>

#include <array>
#include <optional>

#include "job/sets/members.hpp"
#include "job/sets/numbers.hpp"
#include "support/job.hpp"

using namespace std::chrono_literals;
using namespace tutti;
using namespace tutti::test;

namespace {

void spoil(const ProcessSet& set) {
    check_error(error_of(set.barrier({.timeout = -1ms})), Errc::invalid_argument, {"negative timeout"});
}

}  // namespace

TEST_CASE("a failure sticks to its set, and spares the parent, a twin and a child") {
    Job job;
    const ProcessSet doomed = job.world.duplicate();
    const ProcessSet twin = job.world.duplicate();
    std::vector data(large, 1);
    Future<> running = twin.allreduce(data);
    if (job.is_last()) spoil(doomed);
    for (int attempt = 0; attempt < 2; ++attempt) {
        const Error error = error_of(doomed.barrier());
        check_error(error, Errc::invalid_argument, {"negative timeout"});
        CHECK(error.ranks() == std::vector{job.size - 1});
    }
    check_error(error_of(doomed.send(std::span(&job.rank, 1), 0)), Errc::invalid_argument);
    running.get();
    CHECK(data.back() == job.size);
    CHECK(sum_over(doomed.duplicate(), 1) == job.size);
    CHECK(sum_over(job.world, 1) == job.size);
    job.runtime.leave();
}

TEST_CASE("a failure waits for a member that has not made the set yet") {
    Job job;
    const ProcessSet hook = job.world.duplicate();
    if (job.rank == 0) {
        spoil(job.world.duplicate());
        spoil(hook);
    } else {
        check_error(error_of(hook.barrier()), Errc::invalid_argument);  // failures arrive in order
        check_error(error_of(job.world.duplicate().barrier()), Errc::invalid_argument, {"rank 0", "negative timeout"});
    }
    CHECK(sum_over(job.world.duplicate(), 1) == job.size);
    job.runtime.leave();
}

TEST_CASE("leaving reports the failure of a set that was dropped without a look") {
    Job job;
    const ProcessSet hook = job.world.duplicate();
    std::optional<ProcessSet> unwatched = job.world.duplicate();
    if (job.rank == 0) {
        spoil(*unwatched);
        return spoil(hook);
    }
    if (job.rank == 1) unwatched.reset();
    check_error(error_of(hook.barrier()), Errc::invalid_argument);
    unwatched.reset();
    check_error(error_of([&] { job.runtime.leave(); }), Errc::invalid_argument, {"negative timeout"});
}

TEST_CASE("a set has each option of its parent that it is not given") {
    const Job job;
    const ProcessSet parent =
        job.world.duplicate({.lanes = 3, .hierarchical = false, .reproducible = true, .rounds_on_each_host = true});
    for (const ProcessSet& child :
         {parent.duplicate(), parent.subset({job.rank}), parent.split(job.rank % 2).get(), parent.host_set(),
          parent.cross_host_set(), parent.shrink().get(), parent.admit().get(), parent.duplicate().host_set()}) {
        CHECK(child.lanes() == 3);
        CHECK(child.options().hierarchical == false);
        CHECK(child.options().reproducible == true);
        CHECK(child.options().rounds_on_each_host == true);
        CHECK(sum_over(child, 1) == child.size());
    }
    const SetOptions changed = parent.duplicate({.lanes = 1, .reproducible = false}).options();
    CHECK(changed.lanes == 1);
    CHECK(changed.hierarchical == false);
    CHECK(changed.reproducible == false);
}

TEST_CASE("a member that has dropped the set fails the collective that waits for it") {
    const Job job;
    {
        const ProcessSet set = job.world.duplicate();
        set.barrier().get();
        if (!job.is_last()) {
            const Error error = error_of(set.barrier());
            check_error(error, Errc::peer_lost, {"dropped"});
            CHECK(error.ranks() == std::vector{job.size - 1});
        }
    }
    CHECK(sum_over(job.world, 1) == job.size);
}

TEST_CASE("a member that never takes a new set fails the calls that wait for it there") {
    const Job job;
    std::function<Future<ProcessSet>()> make;
    SUBCASE("split") {
        make = [&] { return job.world.split(0); };
    }
    SUBCASE("admit") {
        make = [&] { return job.world.admit(); };
    }
    for (const std::string_view call : {"collective", "receive", "shrink"}) {
        CAPTURE(call);
        if (job.is_last()) {
            (void)make();
        } else {
            const ProcessSet set = make().get();
            std::array data{0};
            const Error error = call == "collective" ? error_of(set.allreduce(data))
                                : call == "receive"  ? error_of(set.receive(data, job.size - 1))
                                                     : error_of(set.shrink());
            check_error(error, Errc::peer_lost, {"dropped"});
            CHECK(error.ranks() == std::vector{job.size - 1});
        }
        CHECK(sum_over(job.world, 1) == job.size);
    }
}

TEST_CASE("a rank that has left fails the sets that need it, and no others") {
    const Job job;
    const ProcessSet known = job.world.duplicate();
    known.barrier().get();
    if (job.is_last()) return;
    for (const ProcessSet& set : {known, job.world.duplicate()}) {
        const Error error = error_of(set.barrier());
        check_error(error, Errc::peer_lost, {"left"});
        CHECK(error.ranks() == std::vector{job.size - 1});
    }
    check_members(job, job.world.subset({0, 1, 2}), {0, 1, 2});
}

TEST_CASE("every member can await a set's failure, and then read its error") {
    Job job;
    const ProcessSet set = job.world.duplicate();
    Future<> failure = set.when_failed();
    std::thread other([&] { set.when_failed().get(); });
    CHECK_FALSE(set.error().has_value());
    CHECK_FALSE(failure.ready());
    job.world.barrier().get();
    if (job.is_last()) set.abort("enough");
    job.runtime.run([](Future<> awaited) -> Task<> { co_await awaited; }(std::move(failure)));
    other.join();
    check_error(set.error().value(), Errc::aborted, {"enough"});
    CHECK(set.when_failed().ready());
    job.world.barrier().get();
    CHECK_NOTHROW(job.runtime.leave());
}

TEST_CASE("a wait for a failure harms nothing, and ends with its set or its job") {
    Job job;
    (void)job.world.when_failed();
    job.world.barrier().get();
    Future<> of_dropped_set = job.world.duplicate().when_failed();
    check_error(error_of(std::move(of_dropped_set)), Errc::closed, {"last handle"});
    if (job.rank > 0) check_error(error_of(job.world.subset({0}).when_failed()), Errc::invalid_argument);
    Future<> of_world = job.world.when_failed();
    job.runtime.leave();
    check_error(error_of(std::move(of_world)), Errc::closed, {"left the job"});
}

TEST_CASE("a call can be checked and compared without failing its set") {
    using namespace tutti::detail;
    Job job;
    std::vector<float> three(3);
    std::vector<float> four(4);
    const auto call = [](std::vector<float>& in, std::vector<float>& out) {
        return Call(Kind::allreduce, ReductionOptions{}, std::source_location::current(), view_of(in), view_of(out));
    };
    CHECK(find_bad_argument(Access::handle_of(job.world), call(three, three)).empty());
    CHECK(find_bad_argument(Access::handle_of(job.world), call(three, four)) ==
          "passed an output of 4 elements, but it must have 3");
    CHECK_FALSE(job.world.failed());

    const CallFields usual = fields_of(call(three, three));
    const CallFields odd = fields_of(call(four, four));
    const std::vector<MemberCall> calls{{2, usual, "a.cpp:1"}, {3, usual, "a.cpp:1"}, {5, odd, "b.cpp:2"}};
    CHECK_FALSE(compare_calls("loss", std::span(calls).first(2)).has_value());
    const Error error = compare_calls("loss", calls).value();
    check_error(error, Errc::mismatch, {"loss: count is 3 on ranks 2-3 (a.cpp:1) but 4 on rank 5 (b.cpp:2)"});
    CHECK(error.ranks() == std::vector{5});
}

TEST_CASE("an error cites a place that was given as text, and the text stays on its line") {
    const Job job;
    const ProcessSet set = job.world.duplicate();
    std::vector<float> data(job.is_last() ? 4 : 3);
    std::string place = job.is_last() ? "model.py:88\n\x1b[2J" + std::string(5000, 'x') : "";
    Future<> first = place.empty() ? set.barrier() : set.barrier({}, place);
    Future<> second = place.empty() ? set.allreduce(data) : set.allreduce(data, {}, Where(place));
    place.assign(place.size(), '?');
    first.get();
    const Error error = error_of(std::move(second));
    check_error(error, Errc::mismatch, {R"((model.py:88\x0a\x1b[2Jxxx)", "(set_failures_test.cpp:"});
    CHECK(std::string_view(error.what()).size() < 600);
}
