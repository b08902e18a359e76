#include "model.hpp"

#include "idx.hpp"

#include <cerrno>
#include <fstream>
#include <string>
#include <system_error>

namespace example {

using namespace tutti::train;

namespace {

ClassifierOptions classifier_options(const Flags& flags) {
    ClassifierOptions options = flags.classifier;
    options.features = flags.hidden.back();
    options.classes = class_count;
    options.seed = flags.seed;
    return options;
}

void write_floats(std::ofstream& file, std::span<const float> values) {
    const auto bytes = std::as_bytes(values);
    file.write(reinterpret_cast<const char*>(bytes.data()), std::ssize(bytes));
}

}  // namespace

Model::Model(Trainer& trainer, const Job& job, const ParameterOptions& head_options)
    : trainer_(trainer),
      trunk_(job.data.training.features, job.flags.hidden, job.flags.seed),
      head_(trainer.classifier_set(), classifier_options(job.flags)) {
    for (Layer& layer : trunk_.layers())
        weights_.emplace_back(trainer, "layer " + std::to_string(weights_.size()), layer.parameters, job);
    if (job.flags.strategy.mode == Mode::sharded_classifier) {
        weights_.emplace_back(trainer, "head", head_);
    } else {
        weights_.emplace_back(trainer, "head", head_.parameters(), job, head_options);
    }
}

tutti::Task<Score> Model::forward(const Batch& batch) {
    for (Weights& weights : weights_) weights.fetch_values();  // the trainer may have loaded or averaged them
    return head_.forward(trunk_.forward(batch.inputs), batch.labels);
}

tutti::Task<> Model::backward(double row_weight) {
    Weights& head = weights_.back();
    const BackwardOptions options{.weight = row_weight, .adds = head.parameter().holds_gradient()};
    co_await head_.backward(trunk_.output_gradient(), head.gradient(), options);
    report(head);

    // A layer's gradient travels while the layers below it compute theirs.
    for (std::size_t index = trunk_.layers().size(); index-- > 0;) {
        Weights& layer = weights_[index];
        trunk_.backward(index, layer.gradient(), layer.parameter().holds_gradient());
        report(layer);
    }
}

void Model::report(Weights& weights) {
    weights.send_gradient();
    trainer_.ready(weights.parameter());
}

void Model::update(float learning_rate) {
    for (Weights& weights : weights_) weights.update(learning_rate);
}

tutti::Task<double> Model::accuracy(tutti::ProcessSet set, const Dataset& dataset) {
    const Sampler sampler(set, {.samples = dataset.size(), .batch = 1024, .shuffle = false});
    Metrics metrics(set);
    for (std::int64_t number = 0; number < sampler.batches_per_epoch(); ++number) {
        const Batch batch = make_batch(dataset, sampler.indices(number));
        const Score score = co_await forward(batch);
        metrics.add_sum("correct", static_cast<double>(score.correct));
    }
    const auto sums = co_await metrics.reduce();
    co_return sums.at("correct") / static_cast<double>(dataset.size());
}

tutti::Task<> Model::save(tutti::ProcessSet world, std::filesystem::path path) {
    for (Weights& weights : weights_) weights.fetch_values();
    const auto whole_head = co_await head_.set().allgather_ragged(head_.parameters());
    if (world.rank() != 0) co_return;

    std::ofstream file(path, std::ios::binary);
    for (const Layer& layer : trunk_.layers()) write_floats(file, layer.parameters);
    write_floats(file, whole_head.values);
    file.close();
    if (!file) throw FileError(path, "cannot be written: " + std::generic_category().message(errno));
}

}  // namespace example
