#include <deque>

#include "job/train/trainer/model.hpp"

using namespace tutti;
using namespace tutti::test;
using train::Sharding;

namespace {

constexpr std::array stages{Sharding::optimizer, Sharding::gradients};

/// The members have from 3 to 7 passes, so some join in the middle of an accumulation.
template <class T>
Weights after_uneven_run(Job& job, const train::Strategy& strategy, const LayerSizes& sizes) {
    const auto with_local = [](std::size_t layer, train::ParameterOptions& options) { options.local = layer == 2; };
    BasicModel<T> model(job, strategy, with_local, 0.5F, sizes);
    model.run(3 + job.rank * 2 % 5, three_in_four);
    model.join();
    Weights weights = model.weights();
    weights.push_back({model.trainer.gradient_norm(), static_cast<double>(model.trainer.steps())});
    return weights;
}

template <class T>
void check_same_bits(Job& job, train::Strategy strategy, const LayerSizes& sizes = layer_sizes) {
    const Weights unsharded = after_uneven_run<T>(job, strategy, sizes);
    for (const Sharding stage : stages) {
        strategy.sharding = stage;
        const bool is_same = after_uneven_run<T>(job, strategy, sizes) == unsharded;
        CHECK(is_same);
    }
}

}  // namespace

TEST_CASE("in reproducible mode a sharded run has the bits of an unsharded one") {
    Job job;
    narrow_to(job, job.world.duplicate({.reproducible = true}));
    check_same_bits<float>(job, {.bucket_bytes = 0});
    check_same_bits<float>(job, {.accumulation = 2, .predivide = 3, .divisor = train::Divisor::active});
    check_same_bits<float>(job, {.clip_norm = 5}, {7, 70'000, 1, 0, 140'001, 33});
    check_same_bits<bfloat16>(job, {.accumulation = 2, .clip_norm = 5, .mixed_precision = true});
    check_same_bits<float16>(job, {.op = Op::sum, .mixed_precision = true, .loss_scale = 64});
}

TEST_CASE("sharded training follows one process, with accumulation and clipping") {
    Job job;
    for (const Sharding stage : stages) {
        for (const int passes : {1, 3}) {
            TrainedModel model(
                job, {.bucket_bytes = 0, .lanes = 2, .accumulation = passes, .clip_norm = 5, .sharding = stage});
            model.run(std::int64_t{4} * passes, three_in_four);
            const Reference reference{.ranks = job.size, .passes = passes, .reports = three_in_four, .clip_norm = 5};
            CHECK(distance(model.weights(), reference.after(4)) < 1e-6);
            CHECK(model.is_alike_everywhere());
        }
    }
}

TEST_CASE("members that have joined update their shares, also when gradients travel in every pass") {
    Job job;
    const auto passes_of = [](int rank) { return rank == 0 ? 8 : 1 + rank % 4; };
    const Reference reference{
        .ranks = job.size,
        .passes = 3,
        .reports = [&](int rank, std::size_t, std::int64_t pass) { return pass < passes_of(rank); },
        .divisor =
            [&](std::int64_t step) {
                int active = 0;
                for (int rank = 0; rank < job.size; ++rank) active += passes_of(rank) > 3 * step ? 1 : 0;
                return active;
            }};
    for (const Sharding stage : stages) {
        TrainedModel model(
            job, {.bucket_bytes = 0, .accumulation = 3, .divisor = train::Divisor::active, .sharding = stage});
        model.run(passes_of(job.rank));
        model.join();
        CHECK(distance(model.weights(), reference.after(3)) < 1e-6);
    }
}

TEST_CASE("a joined member updates its share with the weights and the state that the loop has changed") {
    Job job;
    std::vector<float> weights(1000);
    std::array factor{1.0F};
    std::optional<train::Parameter> parameter;
    train::Trainer trainer(job.world, {.sharding = Sharding::optimizer}, [&](std::int64_t) {
        for (float& weight : parameter->share<float>().weights) weight += factor[0];
    });
    parameter = trainer.add("weights", weights);
    trainer.add_state("factor", factor);
    job.runtime.run(trainer.start());
    for (int step = 0; job.is_last() && step < 3; ++step) {
        factor[0] *= 2;
        for (float& weight : weights) weight /= 2;
        job.runtime.run(trainer.step());
    }
    job.runtime.run(trainer.join());
    CHECK(weights == std::vector<float>(1000, (2 / 2.0F + 4) / 2 + 8));
}

TEST_CASE("a collective before the step does not deadlock with a member that has left out a gradient") {
    Job job({.timeout = std::chrono::seconds(6)});
    SKIP_IF(job.size != 2);
    const Reports reports = [](int rank, std::size_t layer, std::int64_t) { return rank == 0 || layer != 5; };
    TrainedModel model(job, {.bucket_bytes = 0, .sharding = Sharding::optimizer});
    for (int step = 0; step < 3; ++step) {
        for (std::size_t layer = 6; layer-- > 0; --model.pass)
            model.backward(
                [&](int rank, std::size_t one, std::int64_t) { return one == layer && reports(rank, one, 0); });
        ++model.pass;
        job.world.barrier({.timeout = std::chrono::seconds(60)}).get();
        job.runtime.run(model.trainer.step());
    }
    CHECK(distance(model.weights(), Reference{.ranks = 2, .reports = reports}.after(3)) < 1e-6);
}

TEST_CASE("each pass begins with zeros, in the program's own buffer too") {
    Job job;
    std::vector<float> own(layer_sizes[1]);
    TrainedModel model(job, {.accumulation = 2, .sharding = Sharding::optimizer},
                       [&](std::size_t layer, auto& options) {
                           if (layer == 1) options.gradient = own;
                       });
    own[0] = model.parameters[4].gradient<float>()[0] = 1;
    model.trainer.ready(model.parameters[1]);
    job.runtime.run(model.trainer.step());
    CHECK(own[0] == 0);
    CHECK(model.parameters[4].gradient<float>()[0] == 0);
}

TEST_CASE("the shares cover each parameter once, and their totals are even") {
    Job job;
    std::deque<std::vector<float>> layers;
    train::Trainer trainer(job.world, {.sharding = Sharding::optimizer}, [](std::int64_t) {});
    std::size_t own_total = 0;
    for (std::size_t pieces = 0; pieces < 40; ++pieces) {
        const auto share = trainer.add(std::to_string(pieces), layers.emplace_back(64 * pieces)).share();
        std::size_t end = 0;
        for (const auto& [offset, count] :
             job.world.allgather_value(std::pair(share.offset, share.weights.count())).get())
            CHECK(std::exchange(end, offset + count) == offset);
        CHECK(end == 64 * pieces);
        own_total += share.weights.count();
    }
    const auto [least, most] = std::ranges::minmax(job.world.allgather_value(own_total).get());
    CHECK(most - least <= 64);
}

TEST_CASE("a checkpoint loads at another stage, and on another number of ranks") {
    Job job;
    const JobFolder folder(job);
    const ProcessSet all = job.world;
    const ProcessSet fewer = all.split(job.is_last() && job.size > 1 ? 1 : 0).get();
    const auto velocities = [&](const BasicModel<bfloat16>& model, Sharding stage) {
        std::vector<std::vector<float>> whole = model.velocities;
        for (std::vector<float>& layer : whole) {
            if (stage != Sharding::none) layer = job.world.allgather_ragged(layer).get().values;
        }
        return whole;
    };
    for (const auto& [saved_at, loaded_at] : {std::pair(Sharding::gradients, Sharding::optimizer),
                                              {Sharding::optimizer, Sharding::none},
                                              {Sharding::none, Sharding::gradients}}) {
        narrow_to(job, all);
        BasicModel<bfloat16> saved(job, {.sharding = saved_at, .mixed_precision = true}, {}, 0.5F);
        saved.run(3);
        job.runtime.run(saved.trainer.save(folder.path, {.overwrite = true}));
        const Weights masters = saved.master_weights(saved_at != Sharding::none);
        const auto state = velocities(saved, saved_at);

        narrow_to(job, fewer);
        BasicModel<bfloat16> loaded(job, {.sharding = loaded_at, .mixed_precision = true}, {}, 0.5F);
        CHECK(job.runtime.run(loaded.trainer.load(folder.path)));
        CHECK(loaded.weights() == saved.weights());
        CHECK(loaded.master_weights(loaded_at != Sharding::none) == masters);
        CHECK(velocities(loaded, loaded_at) == state);
        all.barrier().get();
    }
}

TEST_CASE("a gradient that is not finite in one share skips the step on all members") {
    Job job;
    TrainedModel model(job, {.clip_norm = 5, .sharding = Sharding::gradients});
    model.parameters[4].gradient<float>().back() = job.rank == 0 ? NAN : 0;
    model.trainer.ready(model.parameters[4]);
    job.runtime.run(model.trainer.step());
    CHECK(model.trainer.skipped_steps() == 1);
    CHECK(model.weights() == first_weights(0));
}

TEST_CASE("a program that was not written for shares is refused") {
    Job job;
    std::vector<float> weights(640);
    std::vector<float> state(641);
    std::optional<train::Parameter> parameter;
    std::function<void()> update;
    train::Trainer trainer(job.world, {.sharding = Sharding::optimizer}, [&](std::int64_t) { update(); });
    parameter = trainer.add("weights", weights);
    CHECK(parameter->share().weights.count() < state.size());
    check_error(error_of([&] { trainer.add_state(*parameter, "momentum", state); }), Errc::invalid_argument,
                {"641 elements", "share()"});
    job.runtime.run(trainer.start());
    check_error(error_of([&] { trainer.ready(*parameter); }), Errc::invalid_argument, {"call gradient() in each pass"});

    std::ranges::fill(parameter->gradient<float>(), 1);
    job.world.barrier().get();
    trainer.ready(*parameter);
    update = [&] {
        check_error(error_of([&] { parameter->gradient(); }), Errc::invalid_argument, {"share().gradient"});
    };
    const std::string message = error_of([&] { job.runtime.run(trainer.step()); }).what();
    CHECK(message.find("does not use its share()") != std::string::npos);
}
