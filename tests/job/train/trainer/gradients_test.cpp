#include "job/train/trainer/model.hpp"

using namespace tutti;
using namespace tutti::test;
using train::Compression;
using train::Strategy;

namespace {

constexpr double rounding = 1e-6;

}  // namespace

TEST_CASE("synchronous training matches one process, however the gradients are bucketed and stored") {
    Job job;
    std::array<std::vector<float>, 6> own;
    for (std::size_t layer = 0; layer < own.size(); ++layer) own[layer].resize(layer_sizes[layer]);
    const std::vector<TrainedModel::Configure> storages{
        {},
        [&](std::size_t layer, auto& options) { options.gradient = own[layer]; },
        [&](std::size_t layer, auto& options) {
            if ((layer + job.rank) % 3 == 0) options.gradient = own[layer];
            if (layer % 2 == 0) options.group = "even";
        }};
    for (const Strategy& strategy : {Strategy{}, Strategy{.bucket_bytes = 0, .lanes = 3},
                                     Strategy{.bucket_bytes = 1000, .hierarchical = false, .predivide = 8}}) {
        for (const TrainedModel::Configure& storage : storages) {
            TrainedModel model(job, strategy, storage);
            CHECK(model.weights() == first_weights(0));
            model.run(8);
            CHECK(model.trainer.steps() == 8);
            CHECK(distance(model.weights(), Reference{job.size}.after(8)) < rounding);
            CHECK(model.is_alike_everywhere());
        }
    }
}

TEST_CASE("offered gradients lie side by side, and a full bucket travels before the step") {
    Job job;
    TrainedModel model(job, {.bucket_bytes = 4000});
    const std::span<float> last = model.parameters[5].gradient<float>();
    const std::span<float> before_it = model.parameters[4].gradient<float>();
    SKIP_IF(job.size == 1);
    CHECK(before_it.data() == last.data() + 48);  // 33, and padding to a cache line

    std::ranges::fill(last, static_cast<float>(job.rank + 1));
    model.trainer.ready(model.parameters[5]);
    model.trainer.ready(model.parameters[4]);
    const auto average = static_cast<float>(job.triangle()) / static_cast<float>(job.size);
    CHECK(comes_true([&] { return std::atomic_ref(last[0]).load() == average; }));
    job.runtime.run(model.trainer.step());
}

TEST_CASE("missing gradients count as zeros, also within an accumulation") {
    Job job;
    const Reports patchy = [](int rank, std::size_t layer, std::int64_t pass) {
        return (rank + layer * 2 + pass) % 5 > 1;
    };
    for (const int passes : {1, 3}) {
        TrainedModel model(job, {.op = Op::sum, .bucket_bytes = 1000, .accumulation = passes});
        model.run(4 * passes, patchy);
        CHECK(model.trainer.steps() == 4);
        const Reference reference{job.size, passes, patchy, [](std::int64_t) { return 1.0; }};
        CHECK(distance(model.weights(), reference.after(4)) < 10 * rounding);
    }
}

TEST_CASE("compressed gradients are as close as their type allows, and alike everywhere") {
    Job job;
    for (const auto& [compression, unit] :
         {std::pair(Compression::float16, 0x1p-11), std::pair(Compression::bfloat16, 0x1p-8)}) {
        for (const int lanes : {1, 3}) {
            TrainedModel model(job, {.bucket_bytes = 1000, .lanes = lanes, .compression = compression, .predivide = 2});
            model.run(4);
            const double error = distance(model.weights(), Reference{job.size}.after(4));
            CHECK(error < unit);
            CHECK((job.size == 1 || error > unit / 1000));
            CHECK(model.is_alike_everywhere());
        }
    }
}

TEST_CASE("a set that rounds on each host does so for plain sums alone") {
    const Job job;
    const ProcessSet set = job.world.duplicate({.lanes = 1, .rounds_on_each_host = true});
    // 1 + 256 is no bfloat16, so the first host's sum loses the 1 if it is rounded.
    const std::array terms{1.0F, 256.0F, 0.0F, -256.0F, 0.0F};
    SKIP_IF(job.size < 4);
    for (int round = 0; round < 2; ++round) {
        std::vector<bfloat16> sum(5000, bfloat16(terms[job.rank]));
        std::vector<bfloat16> doubled = sum;
        set.allreduce(sum).get();
        set.allreduce(doubled, {.postscale = 2}).get();
        CHECK(std::ranges::count(sum, job.world.host_count() > 1 ? 0.0F : 1.0F) == 5000);
        CHECK(std::ranges::count(doubled, 2.0F) == 5000);
    }
}

TEST_CASE("Adasum combines each parameter apart") {
    Job job;
    TrainedModel model(job, {.op = Op::adasum});
    Weights expected = model.weights();
    Weights gradient = gradient_of(expected, job.rank, 0);
    for (auto& layer : gradient) job.world.allreduce(layer, {.op = Op::adasum}).get();
    add_scaled(expected, gradient, -rate);
    model.run(1);
    CHECK(distance(model.weights(), expected) < rounding);
}

TEST_CASE("clipping bounds the norm of the combined gradient") {
    Job job;
    const Reference reference{.ranks = job.size, .clip_norm = 20};
    TrainedModel model(job, {.bucket_bytes = 1000, .clip_norm = 20});
    model.run(1);
    CHECK(model.trainer.gradient_norm() == doctest::Approx(norm_of(reference.gradient(first_weights(0), 0))));
    CHECK(model.trainer.gradient_norm() > 20);
    model.run(19);
    CHECK(model.trainer.gradient_norm() < 20 * 1.6);
    CHECK(distance(model.weights(), reference.after(20)) < 10 * rounding);
}

TEST_CASE("each parameter may have its own set, and clipping counts each copy once") {
    Job job;
    const ProcessSet half = job.world.split(job.rank % 2).get();
    std::vector<int> but_first(job.size - 1);
    std::iota(but_first.begin(), but_first.end(), 1);
    const ProcessSet rest = job.size > 1 ? job.world.subset(but_first) : job.world;
    const auto shares = [&](std::size_t layer, int one, int other) {
        if (layer == 1) return one % 2 == other % 2;
        if (layer == 4) return one == other || (one > 0 && other > 0);
        return layer != 5 || one == other;
    };
    TrainedModel model(job, {.bucket_bytes = 0, .clip_norm = 5}, [&](std::size_t layer, auto& options) {
        if (layer == 1) options.set = half;
        if (layer == 4) options.set = rest;
        options.local = layer == 5;
    });
    model.run(1);

    std::vector<Weights> weights(job.size, first_weights(0));
    std::vector<Weights> gradients(job.size, scaled(weights[0], 0));
    double squares = 0;
    for (std::size_t layer = 0; layer < layer_sizes.size(); ++layer) {
        for (int rank = 0; rank < job.size; ++rank) {
            std::vector<int> sharers;
            for (int other = 0; other < job.size; ++other) {
                if (shares(layer, rank, other)) sharers.push_back(other);
            }
            weights[rank][layer] = first_weights(sharers[0])[layer];
            for (std::size_t index = 0; index < layer_sizes[layer]; ++index) {
                double& mean = gradients[rank][layer][index];
                for (const int other : sharers)
                    mean += slope(weights[rank][layer][index], layer, index, other, 0) /
                            static_cast<double>(sharers.size());
                if (rank == sharers[0]) squares += mean * mean;
            }
        }
    }
    CHECK(model.trainer.gradient_norm() == doctest::Approx(std::sqrt(squares)));
    add_scaled(weights[job.rank], gradients[job.rank], -rate * 5 / std::sqrt(squares));
    CHECK(distance(model.weights(), weights[job.rank]) < rounding);
}

TEST_CASE("sparse gradients are averaged row by row, over passes and members") {
    Job job;
    std::vector<double> table(20);
    std::vector<std::int64_t> indices;
    std::vector<double> rows;
    std::optional<train::Parameter> parameter;
    train::Trainer trainer(job.world, {.accumulation = 2}, [&](std::int64_t) {
        const train::SparseGradient gradient = parameter->sparse_gradient();
        indices.assign(gradient.indices.begin(), gradient.indices.end());
        const auto* const values = static_cast<const double*>(gradient.rows.data());
        rows.assign(values, values + gradient.rows.count());
    });
    parameter = trainer.add("table", shaped(table, 10, 2), {.sparse = true});
    job.runtime.run(trainer.start());

    const double size = job.size;
    const std::vector<std::int64_t> own{9, job.rank, 9};
    const std::vector<double> own_rows{1, 2, size, 2 * size, 3, 4};
    trainer.ready(*parameter, own, own_rows);
    job.runtime.run(trainer.step());
    if (job.rank == 0) trainer.ready(*parameter, std::span(own).first(1), std::span(own_rows).subspan(2, 2));
    job.runtime.run(trainer.step());

    std::vector<std::int64_t> expected_indices;
    std::vector<double> expected_rows;
    for (int rank = 0; rank < job.size; ++rank) {
        expected_indices.push_back(rank);
        expected_rows.insert(expected_rows.end(), {1, 2});
    }
    expected_indices.push_back(9);
    expected_rows.insert(expected_rows.end(), {5, 8});
    CHECK(indices == expected_indices);
    REQUIRE(rows.size() == expected_rows.size());
    CHECK(distance({rows}, {expected_rows}) < 1e-15);

    for (int pass = 0; pass < 2; ++pass) job.runtime.run(trainer.step());
    CHECK(indices.empty());
}

TEST_CASE("members that run out of data join, with either divisor, and all go on afterwards") {
    Job job;
    const auto passes_of = [](int rank) { return 3 * rank + 1; };  // some end in the middle of an accumulation
    const int steps = (passes_of(job.size - 1) + 1) / 2;
    const Reports has_data = [&](int rank, std::size_t, std::int64_t pass) {
        return pass < passes_of(rank) || pass >= 2 * steps;
    };
    for (const train::Divisor divisor : {train::Divisor::members, train::Divisor::active}) {
        TrainedModel model(job, {.bucket_bytes = 1000, .accumulation = 2, .divisor = divisor});
        model.run(passes_of(job.rank));
        model.join();
        CHECK(model.trainer.steps() == steps);
        model.pass = 2 * steps;
        model.run(2);
        model.join();

        const Reference reference{job.size, 2, has_data, [&](std::int64_t step) {
                                      double count = 0;
                                      for (int rank = 0; rank < job.size; ++rank)
                                          count +=
                                              divisor == train::Divisor::members || has_data(rank, 0, 2 * step) ? 1 : 0;
                                      return count;
                                  }};
        CHECK(distance(model.weights(), reference.after(steps + 1)) < 10 * rounding);
        CHECK(model.is_alike_everywhere());
    }
}

TEST_CASE("several threads may report") {
    Job job;
    TrainedModel model(job, {.bucket_bytes = 0});
    std::vector<std::jthread> threads;
    for (const train::Parameter& parameter : model.parameters) {
        threads.emplace_back([&] {
            std::ranges::fill(parameter.gradient<float>(), 8);
            model.trainer.ready(parameter);
        });
    }
    threads.clear();
    job.runtime.run(model.trainer.step());
    CHECK(model.weights()[4][0] == doctest::Approx(first_weights(0)[4][0] - 1));
}

TEST_CASE("a half-precision sparse average does not overflow on its way") {
    Job job;
    std::vector<float16> table(1);
    std::optional<train::Parameter> parameter;
    float average = 0;
    train::Trainer trainer(job.world, {}, [&](std::int64_t) {
        average = *static_cast<const float16*>(parameter->sparse_gradient().rows.data());
    });
    parameter = trainer.add("table", shaped(table, 1, 1), {.sparse = true});
    job.runtime.run(trainer.start());
    const std::array<std::int64_t, 1> indices{0};
    const std::array rows{float16(49'152)};
    trainer.ready(*parameter, indices, rows);
    job.runtime.run(trainer.step());
    CHECK(average == 49'152);
}
