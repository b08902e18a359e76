#include <tutti/train/elastic.hpp>

#include <sys/wait.h>

#include "job/train/trainer/model.hpp"
#include "support/logged.hpp"

using namespace tutti;
using namespace tutti::test;

namespace {

/// One weight of two elements, whose update subtracts the gradient and clears it.
struct OneWeight {
    OneWeight(Job& owner, const train::Strategy& strategy, const train::ParameterOptions& options = {})
        : job(owner),
          trainer(owner.world, strategy, [this](std::int64_t) { update(); }),
          parameter(trainer.add("weight", weight, options)) {
        job.runtime.run(trainer.start());
    }

    void update() { weight[0] -= std::exchange(parameter.gradient<float>()[0], 0); }

    void step(float gradient) {
        parameter.gradient<float>()[0] += gradient;
        trainer.ready(parameter);
        job.runtime.run(trainer.step());
    }

    Job& job;
    std::array<float, 2> weight{};
    train::Trainer trainer;
    train::Parameter parameter;
};

}  // namespace

TEST_CASE("buffers that overlap are refused, by both names") {
    const Job job;
    std::vector<float> memory(12);
    const auto part = [&](std::size_t first, std::size_t count) { return std::span(memory).subspan(first, count); };
    train::Trainer trainer(job.world, {}, [](std::int64_t) {});
    const train::Parameter embedding = trainer.add("embedding", part(2, 2), {.gradient = part(6, 2)});
    const auto check = [](const std::function<void()>& add, std::string_view text) {
        check_error(error_of(add), Errc::invalid_argument, {text});
    };
    check([&] { trainer.add("head", part(2, 2)); }, R"(parameter "head" overlaps parameter "embedding")");
    check([&] { trainer.add("head", part(0, 3)); }, R"(parameter "head" overlaps parameter "embedding")");
    check([&] { trainer.add("head", part(4, 2), {.gradient = part(7, 2)}); },
          R"(the gradient of "head" overlaps the gradient of "embedding")");
    check([&] { trainer.add("head", part(4, 2), {.gradient = part(4, 2)}); },
          R"(the gradient of "head" overlaps parameter "head")");
    check([&] { trainer.add_state(embedding, "velocity", part(3, 2)); }, R"("embedding/velocity" overlaps)");
    check([&] { trainer.add_own_state("all", memory); }, R"(state "all" overlaps)");
    CHECK_NOTHROW(trainer.add("head", part(4, 2), {.gradient = part(8, 2)}));
    CHECK_NOTHROW(trainer.add("empty", part(3, 0)));
}

TEST_CASE("the update can tell, alike on all members, which parameters any of them used") {
    Job job;
    std::array<std::array<float, 1>, 3> weights{};
    std::vector<train::Parameter> parameters;
    std::vector<bool> used;
    train::Trainer trainer(job.world, {.accumulation = 2}, [&](std::int64_t) {
        for (const train::Parameter& parameter : parameters) used.push_back(parameter.holds_gradient());
    });
    parameters = {trainer.add("early", weights[0]), trainer.add("late", weights[1]), trainer.add("never", weights[2])};
    job.runtime.run(trainer.start());
    for (int pass = 0; pass < (job.is_last() ? 4 : 1); ++pass) {
        if (pass == 0 && job.rank == 0) trainer.ready(parameters[0]);
        if (pass == 3) trainer.ready(parameters[1]);
        job.runtime.run(trainer.step());
    }
    job.runtime.run(trainer.join());
    CHECK(used == std::vector{true, false, false, false, true, false});
}

TEST_CASE("a step whose combined gradient is not finite is skipped on all members, logged and counted") {
    Job job;
    const auto folder = Job::cue_file(-3);
    for (const train::Strategy& strategy : {train::Strategy{.clip_norm = 100},
                                            {.compression = train::Compression::float16},
                                            {.compression = train::Compression::bfloat16}}) {
        for (const bool is_local : {false, true}) {
            const Logged log;
            OneWeight model(job, strategy, {.local = is_local});
            for (const float gradient : {INFINITY, NAN}) model.step(job.is_last() ? gradient : 1);
            CHECK(model.weight[0] == 0);
            model.step(2);
            CHECK(model.weight[0] == -2);
            CHECK(log.count("step 1 is skipped") == (job.rank == 0 ? 2 : 0));

            job.runtime.run(model.trainer.save(folder, {.overwrite = true}));
            OneWeight resumed(job, strategy, {.local = is_local});
            job.runtime.run(resumed.trainer.load(folder));
            CHECK(resumed.trainer.steps() == 1);
            CHECK(resumed.trainer.skipped_steps() == 2);
            CHECK(resumed.trainer.batches() == 3);
        }
    }
    job.world.barrier().get();
    if (job.rank == 0) std::filesystem::remove_all(folder);
}

TEST_CASE("under local SGD a member skips its own update, and keeps in step") {
    Job job;
    const Logged log;
    OneWeight model(job, {.mode = train::Mode::local_sgd, .clip_norm = 100, .period = 1});
    model.step(job.is_last() ? NAN : static_cast<float>(job.size));
    CHECK(model.weight[0] == doctest::Approx(1 - job.size));
    CHECK(model.trainer.batches() == 1);
    CHECK(model.trainer.skipped_steps() == (job.is_last() ? 1 : 0));
}

TEST_CASE("a long run of skipped steps is an error") {
    Job job;
    const Logged log;
    OneWeight model(job, {.clip_norm = 1});
    for (int step = 0; step < 99; ++step) model.step(step == 49 ? 1 : NAN);
    check_error(error_of([&] { model.step(NAN); }), Errc::invalid_argument, {"50 steps in a row", R"("weight")"});
}

TEST_CASE("a mean that fits stays finite under float16 compression") {
    Job job;
    OneWeight model(job, {.compression = train::Compression::float16});
    model.step(40'000);
    CHECK(model.weight[0] == -40'000);
    model.step(job.rank == 0 ? 60'000.F * static_cast<float>(job.size) : 0);
    CHECK(model.weight[0] == -100'000);
    CHECK(model.trainer.skipped_steps() == 0);
}

TEST_CASE("a trainer keeps its set's reproducible mode") {
    Job job;
    const ProcessSet set = job.world.duplicate({.reproducible = true});
    std::vector<float> weights(1 << 18);
    std::vector<float> gradient(weights.size());
    for (std::size_t index = 0; index < gradient.size(); ++index)
        gradient[index] = static_cast<float>(slope(1, 0, index, job.rank, 0));
    std::vector<float> expected = gradient;
    set.allreduce(expected, {.op = Op::average}).get();

    train::Trainer trainer(set, {}, [](std::int64_t) {});
    const train::Parameter parameter = trainer.add("weights", weights, {.gradient = gradient});
    job.runtime.run(trainer.start());
    trainer.ready(parameter);
    job.runtime.run(trainer.step());
    CHECK((gradient == expected));
}

TEST_CASE("a forked child reads a trainer's gradient, and its writes stay its own") {
    Job job;
    std::vector<float> weights(1 << 18);
    train::Trainer trainer(job.world, {.op = Op::sum}, [](std::int64_t) {});
    const train::Parameter parameter = trainer.add("weights", weights);
    job.runtime.run(trainer.start());
    const std::span<float> gradient = parameter.gradient<float>();
    const auto is_combined = [&] { return std::ranges::count(gradient, job.triangle()) == std::ssize(gradient); };
    for (int step = 0; step < 2; ++step) {
        std::ranges::fill(gradient, job.rank + 1);
        trainer.ready(parameter);
        job.runtime.run(trainer.step());
        const pid_t child = ::fork();
        if (child == 0) {
            const bool has_read = is_combined();
            std::ranges::fill(gradient, -1);
            ::_exit(has_read ? 0 : 1);
        }
        int status = -1;
        ::waitpid(child, &status, 0);
        CHECK(status == 0);
        CHECK(is_combined());
    }
}

TEST_CASE("members that have joined end with what the others' loop has changed") {
    Job job;
    std::array weight{0.0F};
    std::array step_size{1.0F};
    train::Trainer trainer(job.world, {}, [&](std::int64_t) { weight[0] += step_size[0]; });
    trainer.add("weight", weight);
    trainer.add_state("step size", step_size);
    job.runtime.run(trainer.start());
    for (int step = 0; step < (job.is_last() ? 3 : 1); ++step) {
        job.runtime.run(trainer.step());
        step_size[0] /= 2;
    }
    job.runtime.run(trainer.join());
    CHECK(weight[0] == 1.75);
    CHECK(step_size[0] == 0.125);
}

TEST_CASE("a commit finds members that differ in what they share") {
    Job job;
    int commits = 0;
    // NOLINTNEXTLINE(*-capturing-lambda-coroutines): the closure outlives its tasks
    const auto body = [&](train::Elastic& elastic) -> Task<> {
        const ProcessSet half = co_await elastic.set().split(job.rank % 2);
        std::array<std::array<float, 1>, 3> weights{};
        train::Trainer trainer(elastic.set(), {}, [](std::int64_t) {});
        train::ParameterOptions in_halves;
        in_halves.set = half;
        trainer.add("of a half", weights[0], in_halves);
        trainer.add("of all", weights[1]);
        trainer.add_own_state("own", weights[2]);
        co_await trainer.start();
        co_await elastic.restore(trainer);
        weights[0][0] = static_cast<float>(job.rank % 2);
        weights[2][0] = static_cast<float>(job.rank);
        for (; commits < 2; ++commits) {
            co_await elastic.commit();
            if (job.is_last()) weights[1][0] = 1;
        }
    };
    const auto run = [&] { job.runtime.run(train::run_elastic(job.world, body)); };
    if (job.size > 1) check_error(error_of(run), Errc::mismatch, {R"(the hash of "of all", which rank 0 shares, is)"});
    if (job.size == 1) run();
    CHECK(commits == (job.size > 1 ? 1 : 2));
}
