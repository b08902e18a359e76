#include "system/elastic/training_rank.hpp"

#include <tutti/cuda.hpp>
#include <tutti/train.hpp>

#include <cmath>
#include <csignal>
#include <fstream>
#include <iostream>

#include "support/job.hpp"

namespace tutti::test {

namespace {

using std::to_string;
using train::Elastic;

constexpr std::size_t batch_size = 7;
constexpr std::int64_t commit_period = 4;
constexpr std::size_t class_count = 5;

class TrainingRank {
public:
    TrainingRank(const ProcessSet& world, std::filesystem::path folder, std::set<std::string> script)
        : world_rank_(world.members()[world.rank()]), folder_(std::move(folder)), script_(std::move(script)) {}

    Task<> run(Elastic& elastic) {
        ++calls_;
        co_await reach(elastic, "body" + to_string(calls_));
        if (has("tensors")) {
            co_await count_in_tensors(elastic);
        } else if (has("shares")) {
            co_await train_in_shares(elastic);
        } else {
            co_await train(elastic);
        }
        co_await reach(elastic, "end");
    }

    void write_results(const ProcessSet& survivors) const {
        const std::string rank = to_string(survivors.rank());
        std::ofstream(folder_ / ("attempts" + rank)) << attempts_;
        std::ofstream(folder_ / ("state" + rank))
            << std::string_view(reinterpret_cast<const char*>(state_.data()), state_.size() * sizeof(float));
        std::ofstream seen(folder_ / ("seen" + rank));
        for (const float count : seen_) seen << std::lround(count);
    }

private:
    bool has(const std::string& word) const { return script_.contains(word); }

    Task<> reach(Elastic& elastic, std::string point) {
        const ProcessSet& set = elastic.set();
        const auto does = [&](const std::string& action) {
            return script_.erase(action + "-" + to_string(world_rank_) + "-" + point) > 0;
        };
        // Members differ in how often they have run the body.
        std::string place = point.starts_with("body") ? "body" : point.starts_with("restore") ? "restore" : point;
        for (const int member : set.members()) place += "-" + to_string(member);
        place += "-reached-by-";
        const auto mark = [&](int member) { return folder_ / (place + to_string(member)); };
        std::ofstream(mark(world_rank_)).close();
        const bool dies = does("kill");
        const bool throws = does("throw");
        if (dies || throws) {  // once all have come so far, so that what they have done is known
            for (const int member : set.members()) comes_true([&] { return exists(mark(member)); });
        }
        if (dies) std::raise(SIGKILL);
        if (throws) throw std::runtime_error("the loss is not a number");
        if (does("abort")) set.abort("the data is bad");
        if (does("commit")) co_await elastic.commit(99);
        if (does("barrier")) co_await set.barrier();
        if (does("wait_in_pair")) {  // on a set that the other member never makes
            const ProcessSet pair = set.subset({0, 1}).duplicate();
            co_await pair.barrier();
        }
    }

    void note_restored(const ProcessSet& set, std::int64_t step) {
        attempts_ += (attempts_.empty() ? "" : ", ") + to_string(set.size()) + " from " + to_string(step);
    }

    bool is_last(std::int64_t step) const {
        return step == training_epochs * training_samples / batch_size || has("stop-" + to_string(step));
    }

    Task<> commit(Elastic& elastic, std::int64_t step) {
        if (step % commit_period != 0) co_return;
        co_await reach(elastic, "commit" + to_string(step));
        const bool awaits_replacement = has("await-" + to_string(step));
        while (true) {
            if (has("tensors")) co_await elastic.commit(step);
            if (!has("tensors")) co_await elastic.commit();
            if (!awaits_replacement) break;
            co_await sleep_for(std::chrono::milliseconds(10));
        }
    }

    train::Strategy strategy() const {
        train::Strategy chosen{.bucket_bytes = 0};
        if (has("local-sgd")) chosen = {.mode = train::Mode::local_sgd, .period = 3};
        if (has("outer"))  // a fragment is under way at each commit
            chosen = {.mode = train::Mode::local_sgd, .period = 3, .outer = train::OuterOptimizer(), .delay = 3};
        if (has("sharded")) chosen.mode = train::Mode::sharded_classifier;
        if (has("compressed")) chosen.compression = train::Compression::bfloat16;
        return chosen;
    }

    Task<> train(Elastic& elastic) {
        const ProcessSet& set = elastic.set();
        const train::Sampler sampler(set, {.samples = training_samples, .batch = batch_size, .seed = 3});
        std::vector<float> weights(training_samples, 1);
        std::vector<float> velocity(training_samples);
        std::vector<float> gradient(training_samples);
        std::array own{1.0F};
        std::optional<cuda::Array> on_device;
        if (has("device")) {
            cuda::select_device(set);
            cuda::copy(weights, on_device.emplace(cuda::Span<float>(), training_samples).buffer());
        }

        std::optional<train::Classifier> head;
        std::vector<train::Parameter> parameters;
        train::Trainer trainer(set, strategy(), [&](std::int64_t step) {
            cuda::copy(parameters[0].gradient(), gradient);
            for (std::size_t index = 0; index < training_samples; ++index) {
                velocity[index] = velocity[index] / 2 + gradient[index];
                weights[index] -= velocity[index] / static_cast<float>(step + 3);
                seen_[index] += parameters[1].gradient<float>()[index];
            }
            cuda::copy(weights, parameters[0].value());
            for (std::size_t index = 0; index < head->parameters().size(); ++index)
                head->parameters()[index] -= parameters[2].gradient<float>()[index] / 8;
        });
        train::ParameterOptions options;
        if (has("halves")) options.set = co_await set.split(set.rank() % 2);
        head.emplace(trainer.classifier_set(), train::ClassifierOptions{.features = 1, .classes = class_count});
        parameters = {trainer.add("weights", on_device ? on_device->buffer() : Buffer(weights), options),
                      trainer.add("seen", seen_), trainer.add("head", *head)};
        trainer.add_state(parameters[0], "velocity", velocity);
        if (has("own")) trainer.add_own_state("generator", own);
        co_await trainer.start();
        co_await reach(elastic, "restore" + to_string(calls_));
        co_await elastic.restore(trainer, folder_ / "checkpoint");
        note_restored(set, trainer.steps());

        for (std::int64_t step = trainer.steps(); !is_last(step);) {
            cuda::copy(parameters[0].value(), weights);
            std::ranges::fill(gradient, 0);
            cuda::clear(parameters[1].gradient());
            std::vector<float> features;
            std::vector<std::int64_t> labels;
            for (const std::size_t sample : sampler.indices(step++)) {
                gradient[sample] = weights[sample] * static_cast<float>(sample + 1) / 16;
                parameters[1].gradient<float>()[sample] = static_cast<float>(set.size());
                features.push_back(weights[sample]);
                labels.push_back(static_cast<std::int64_t>(sample % class_count));
                if (has("own")) own[0] += weights[sample];
            }
            co_await head->forward(features, labels);
            co_await head->backward(features, parameters[2].gradient<float>());
            trainer.ready(parameters[2]);
            trainer.ready(parameters[1]);
            co_await reach(elastic, "step" + to_string(step));
            cuda::copy(gradient, parameters[0].gradient());
            trainer.ready(parameters[0]);
            co_await trainer.step();

            if (has("save-" + to_string(step))) co_await trainer.save(folder_ / "checkpoint");
            co_await commit(elastic, step);
            if (has("join-" + to_string(world_rank_)) && step == 2) break;
        }
        co_await trainer.join();

        cuda::copy(parameters[0].value(), weights);
        state_.clear();
        for (const std::span<float> part : {std::span(weights), {velocity}, {own}, head->parameters()})
            state_.insert(state_.end(), part.begin(), part.end());
    }

    /// Every member has the same small whole numbers for gradients, so the result does not depend on how many there
    /// are.
    Task<> train_in_shares(Elastic& elastic) {
        const ProcessSet& set = elastic.set();
        std::vector<bfloat16> weights(300, bfloat16(1.0F));
        std::vector<float> velocity;
        std::optional<train::Parameter> parameter;
        const train::Strategy strategy{.sharding = train::Sharding::gradients, .mixed_precision = true};
        train::Trainer trainer(set, strategy, [&](std::int64_t) {
            const auto [offset, masters, gradient] = parameter->share<float>();
            for (std::size_t index = 0; index < masters.size(); ++index) {
                velocity[index] = velocity[index] / 2 + std::round(gradient[index]);
                masters[index] -= velocity[index] / 4096;
            }
        });
        parameter = trainer.add("weights", weights);
        velocity.resize(parameter->share().weights.count());
        trainer.add_state(*parameter, "velocity", velocity);
        co_await trainer.start();
        co_await elastic.restore(trainer);
        note_restored(set, trainer.steps());

        for (std::int64_t step = trainer.steps(); !is_last(step++);) {
            co_await reach(elastic, "step" + to_string(step));
            for (std::int64_t index = 0; bfloat16 & element : parameter->gradient<bfloat16>())
                element = bfloat16(static_cast<float>((index++ + step) % 13));
            trainer.ready(*parameter);
            co_await trainer.step();
            co_await commit(elastic, step);
        }
        const auto masters = co_await set.allgather_ragged(parameter->share<float>().weights);
        state_ = masters.values;
        for (const bfloat16 weight : weights) state_.push_back(static_cast<float>(weight));
    }

    /// Row r ends as (r + 1) times the sum of the steps' numbers.
    Task<> count_in_tensors(Elastic& elastic) {
        const ProcessSet& set = elastic.set();
        const Share share = set.share_of(class_count);
        std::vector<float> rows(share.count);
        std::int64_t next_step = 1;
        train::Checkpoint state(set);
        if (has("own-rows")) state.add_own("rows", rows);
        if (!has("own-rows")) state.add_shard("rows", rows, share.offset, class_count);
        std::array feedback{100.0F * static_cast<float>(world_rank_)};
        if (has("feedback")) state.add_own("__trainer__/the error feedback/rows", feedback);
        state.add(has("rename") && calls_ > 1 ? "step" : "next step", std::span(&next_step, 1));
        std::int64_t step = co_await elastic.restore(state, folder_ / "checkpoint");
        note_restored(set, step);

        while (!is_last(step++)) {
            co_await reach(elastic, "step" + to_string(step));
            for (std::size_t row = 0; row < share.count; ++row)
                rows[row] += static_cast<float>(next_step) * static_cast<float>(share.offset + row + 1);
            ++next_step;
            ++feedback[0];
            co_await set.barrier();
            if (has("save-" + to_string(step))) {
                co_await reach(elastic, "save" + to_string(step));
                const std::filesystem::path folder = folder_ / (has("unsavable") ? "output" : "checkpoint");
                co_await state.save(folder, step, {.background = has("background")});
            }
            co_await commit(elastic, step);
        }
        const auto all = co_await set.allgather_ragged(rows);
        state_ = all.values;
        if (has("feedback")) state_.push_back(feedback[0]);
        co_await reach(elastic, "last");  // unlike at "end", the tensors are still there
    }

    int world_rank_;
    std::filesystem::path folder_;
    std::set<std::string> script_;
    int calls_ = 0;
    std::string attempts_;
    std::vector<float> state_;
    std::vector<float> seen_ = std::vector<float>(training_samples);  // unlike the rest, it outlives the body
};

}  // namespace

int run_training_rank(const std::filesystem::path& folder, std::set<std::string> script) {
    std::optional<Runtime> runtime;
    try {
        runtime.emplace(Config{.gpu = script.contains("device")});
        ProcessSet set = runtime->world();
        const bool is_replaced_first = script.contains("replace-first") && set.newcomers() == 0;
        const bool is_unsavable = script.contains("unsavable");
        TrainingRank program(set, folder, std::move(script));
        if (is_replaced_first) {
            if (set.rank() == 1) std::raise(SIGKILL);
            set = set.shrink().get().admit({.at_least = 1}).get();
        }
        const auto body = [&](Elastic& elastic) { return program.run(elastic); };
        const ProcessSet survivors = runtime->run(train::run_elastic(set, body));
        if (is_unsavable) runtime->leave();
        program.write_results(survivors);
    } catch (const Error& error) {
        std::cout << "error " + to_string(static_cast<int>(error.code())) + ": " + error.what() + '\n';
    } catch (const std::exception& error) {
        std::cout << std::string("exception: ") + error.what() + '\n';
    }
    std::cout.flush();
    if (runtime) runtime->leave();  // which must have nothing left to throw
    return 0;
}

}  // namespace tutti::test
