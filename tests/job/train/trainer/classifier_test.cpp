// One loop for both strategies: a trunk that scales each feature, under a classifier.
#include <tutti/train/classifier.hpp>

#include "job/train/trainer/model.hpp"

using namespace tutti;
using namespace tutti::test;

namespace {

constexpr std::size_t features = 3;

struct Network {
    Network(const ProcessSet& set, const train::Strategy& strategy)
        : trainer(set, strategy, [this](std::int64_t) { update(); }),
          head(trainer.classifier_set(), {.features = features, .classes = 5}) {}

    Task<> train(int rank, int passes) {
        for (int pass = 0; pass < passes; ++pass) {
            const std::size_t rows = 1 + (rank + pass) % 3;
            std::vector<float> inputs;
            std::vector<float> outputs;
            std::vector<std::int64_t> labels;
            for (std::size_t index = 0; index < rows * features; ++index) {
                inputs.push_back(static_cast<float>(slope(0, 0, index, rank, pass)));
                outputs.push_back(inputs.back() * trunk[index % features]);
                if (index % features == 0) labels.push_back((static_cast<std::int64_t>(index) + rank + pass) % 5);
            }
            if (is_irregular) {
                const std::vector<std::int64_t> bad(labels.size(), 5);
                std::optional<Errc> code;
                try {
                    co_await head.forward(outputs, bad);
                } catch (const Error& error) {
                    code = error.code();
                }
                CHECK(code == Errc::invalid_argument);
                co_await head.forward({}, {});
            }
            co_await head.forward(outputs, labels);
            const train::BackwardOptions options{.adds = parameters[1].holds_gradient()};
            co_await head.backward(outputs, parameters[1].gradient<float>(), options);
            if (!is_irregular || pass % 2 == 0) trainer.ready(parameters[1]);

            const std::span<float> gradient = parameters[0].gradient<float>();
            if (!parameters[0].holds_gradient()) std::ranges::fill(gradient, 0);
            for (std::size_t index = 0; index < inputs.size(); ++index)
                gradient[index % features] += outputs[index] * inputs[index];
            trainer.ready(parameters[0]);
            co_await trainer.step();
        }
        co_await trainer.join();
    }

    void update() {
        for (std::size_t index = 0; index < features; ++index) trunk[index] -= parameters[0].gradient<float>()[index];
        for (std::size_t index = 0; index < head.parameters().size(); ++index)
            head.parameters()[index] -= parameters[1].gradient<float>()[index];
    }

    Weights weights() {
        const std::vector<float> whole = head.set().allgather_ragged(head.parameters()).get().values;
        return {{trunk.begin(), trunk.end()}, {whole.begin(), whole.end()}};
    }

    bool is_irregular = false;  ///< It calls the classifier more often than it trains it.
    std::vector<float> trunk{1, 2, 3};
    train::Trainer trainer;
    train::Classifier head;
    std::vector<train::Parameter> parameters{trainer.add("trunk", trunk), trainer.add("head", head)};
};

}  // namespace

TEST_CASE("a sharded classifier trains like a whole one, with clipping, accumulation and uneven data") {
    Job job;
    for (train::Strategy strategy : {train::Strategy{}, train::Strategy{.op = Op::sum, .clip_norm = 0.5},
                                     train::Strategy{.accumulation = 2, .divisor = train::Divisor::active}}) {
        Network whole(job.world, strategy);
        strategy.mode = train::Mode::sharded_classifier;
        Network sharded(job.world, strategy);
        const Weights before = sharded.weights();
        for (Network* network : {&whole, &sharded}) {
            network->is_irregular = strategy.op == Op::sum;
            network->head = train::Classifier(std::move(network->head));
            job.runtime.run(network->trainer.start());
            job.runtime.run(network->train(job.rank, 3 + job.rank));
        }
        CHECK(sharded.head.classes().count == job.world.share_of(5).count);
        CHECK(sharded.trainer.steps() == whole.trainer.steps());
        CHECK(distance(sharded.weights(), before) > 0.05);
        CHECK(distance(sharded.weights(), whole.weights()) < 1e-5);
    }
}
