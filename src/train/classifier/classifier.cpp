// Forward, every member gets all rows and summarizes each over its own classes; a row's owner merges the summaries.
// Backward, the owners announce what they merged; every member differentiates for its classes, and the rows' gradients
// are summed at their owners.
#include <tutti/train/classifier.hpp>

#include "train/classifier/arcface.hpp"
#include "train/classifier/checks.hpp"
#include "train/classifier/gather.hpp"
#include "train/classifier/shard.hpp"
#include "train/classifier/shared_classifier.hpp"
#include "train/common/waiting.hpp"

#include <tutti/offload.hpp>

#include <algorithm>
#include <cmath>
#include <utility>
#include <vector>

namespace tutti::train {

using namespace classification;

namespace {

constexpr Options forward_label{.name = "classifier forward"};
constexpr Options backward_label{.name = "classifier backward"};

/// Fewer multiplications than this are done sooner than a worker thread wakes.
constexpr std::size_t least_offloaded = 1 << 20;

}  // namespace

struct [[gnu::visibility("hidden")]] Classifier::State {
    State(const ProcessSet& members, const ClassifierOptions& options)
        : set(members), shard(checked(options), set.share_of(options.classes)) {}

    Task<Score> forward(std::span<const float> features, std::span<const std::int64_t> labels) {
        has_forward = false;
        predictions.clear();
        const detail::Agreement agreement{set, forward_label.name};
        const detail::MemberReport report{.problem = find_bad_batch(shard.options(), features.size(), labels),
                                          .values = named_options};
        const std::vector own_labels(labels.begin(), labels.end());
        const auto all_labels = co_await agreement.gather(report, own_labels);
        lay_out(all_labels);
        store_inputs(features);
        if (set.size() > 1) {
            co_await set.allgather_ragged(shaped(own_inputs(), own_rows.count, shard.row_length()), batch.inputs,
                                          row_counts, forward_label);
        }

        std::vector<RowSummary> summaries;
        const auto summarize = [&] {
            fingerprint = shard.fingerprint();
            summaries = shard.summarize(batch);
        };
        co_await compute(summarize, batch.labels.size());
        if (set.size() > 1) {
            const std::vector<std::size_t> counts(row_counts.size(), own_rows.count);
            std::vector<RowSummary> received(counts.size() * own_rows.count);
            co_await set.alltoall_ragged(summaries, row_counts, received, counts, forward_label);
            summaries = std::move(received);
        }
        merge(summaries);
        has_forward = true;
        co_return score(labels);
    }

    Task<> backward(std::span<float> feature_gradient, std::span<float> parameter_gradient, BackwardOptions options) {
        bool has_changed = false;
        const auto compare = [&] { has_changed = shard.fingerprint() != fingerprint; };
        co_await compute(compare, 1);
        const detail::Agreement agreement{set, backward_label.name};
        const detail::MemberReport report{find_bad_backward(has_changed, feature_gradient, parameter_gradient)};
        const std::vector<RowScale> own = own_scales(options.weight);
        const auto all_scales = co_await agreement.gather(report, own);
        std::vector<RowScale> scales;
        for (const std::vector<RowScale>& theirs : all_scales)
            scales.insert(scales.end(), theirs.begin(), theirs.end());

        std::vector<float> gradient;
        const auto differentiate = [&] {
            gradient = shard.differentiate(batch, scales, parameter_gradient, options.adds);
        };
        co_await compute(differentiate, batch.labels.size());
        if (set.size() > 1) {
            std::vector<std::size_t> counts = row_counts;
            for (std::size_t& count : counts) count *= shard.row_length();
            std::vector<float> summed(own_inputs().size());
            co_await reduce_scatter_ragged(set, gradient, summed, counts);
            gradient = std::move(summed);
        }
        store_inputs_backward(gradient, feature_gradient);
    }

    std::string find_bad_backward(bool has_changed, std::span<float> feature_gradient,
                                  std::span<float> parameter_gradient) {
        if (!has_forward) return "needs a forward that succeeded first";
        if (has_changed) return "has changed its parameters since forward; update them after backward";
        std::string problem =
            find_bad_gradient("feature", feature_gradient.size(), own_rows.count * shard.options().features);
        if (!problem.empty()) return problem;
        return find_bad_gradient("parameter", parameter_gradient.size(), shard.parameters().size());
    }

    template <class T>
    Task<T> after_hook(Task<T> call, bool is_backward, bool adds) {
        try {
            if (hook) co_await hook(is_backward, adds);
            co_return co_await call;
        } catch (...) {
            detail::rethrow_for(set);
        }
    }

    /// Long work leaves the loop's thread free. It visits each parameter for each of `rows`.
    template <class Work>
    Task<> compute(const Work& work, std::size_t rows) {
        if (rows * shard.parameters().size() < least_offloaded) {
            work();
        } else {
            co_await offload(work);
        }
    }

    void lay_out(const std::vector<std::vector<std::int64_t>>& all_labels) {
        row_counts.clear();
        batch.labels.clear();
        for (const std::vector<std::int64_t>& labels : all_labels) {
            if (std::cmp_equal(row_counts.size(), set.rank())) own_rows = {batch.labels.size(), labels.size()};
            row_counts.push_back(labels.size());
            batch.labels.insert(batch.labels.end(), labels.begin(), labels.end());
        }
        batch.inputs.resize(batch.labels.size() * shard.row_length());
    }

    std::span<float> own_inputs() {
        const std::size_t length = shard.row_length();
        return std::span(batch.inputs).subspan(own_rows.offset * length, own_rows.count * length);
    }

    std::span<float> own_input(std::size_t row) {
        return own_inputs().subspan(row * shard.row_length(), shard.row_length());
    }

    void store_inputs(std::span<const float> features) {
        const std::size_t width = shard.options().features;
        unit_factors.clear();
        for (std::size_t row = 0; row < own_rows.count; ++row) {
            const std::span<float> input = own_input(row);
            std::ranges::copy(features.subspan(row * width, width), input.begin());
            std::ranges::fill(input.subspan(width), 1.0F);
            if (shard.options().loss == Loss::arcface) unit_factors.push_back(normalize(input));
        }
    }

    void store_inputs_backward(std::span<const float> input_gradient, std::span<float> feature_gradient) {
        const std::size_t width = shard.options().features;
        for (std::size_t row = 0; row < own_rows.count; ++row) {
            const std::span<float> gradient = feature_gradient.subspan(row * width, width);
            std::ranges::copy(input_gradient.subspan(row * shard.row_length(), width), gradient.begin());
            if (shard.options().loss == Loss::arcface) normalize_backward(own_input(row), unit_factors[row], gradient);
        }
    }

    /// `summaries` has those of the own rows from each member in turn.
    void merge(std::span<const RowSummary> summaries) {
        merged.assign(own_rows.count, {});
        for (std::size_t index = 0; index < summaries.size(); ++index) {
            merged[index % own_rows.count].merge(summaries[index]);
        }
    }

    Score score(std::span<const std::int64_t> labels) {
        Score result{.rows = own_rows.count, .all_rows = batch.labels.size()};
        for (std::size_t row = 0; row < own_rows.count; ++row) {
            const double loss = merged[row].peak - merged[row].label_logit + std::log(merged[row].sum);
            predictions.push_back(std::isnan(loss) ? -1 : merged[row].best_class);
            result.loss += loss;
            if (predictions.back() == labels[row]) ++result.correct;
        }
        return result;
    }

    std::vector<RowScale> own_scales(std::optional<double> given_weight) const {
        std::vector<RowScale> scales;
        for (const RowSummary& row : merged) {
            const double weight = given_weight.value_or(1 / static_cast<double>(merged.size()));
            scales.push_back({weight, weight / row.sum, row.peak});
        }
        return scales;
    }

    ProcessSet set;
    Shard shard;
    const detail::NamedValues named_options = named_values_of(shard.options());
    detail::SharedClassifier::Hook hook;

    // Of the last forward.
    bool has_forward = false;
    std::uint64_t fingerprint = 0;
    GatheredBatch batch;
    std::vector<std::size_t> row_counts;
    Share own_rows;

    // One for each own row.
    std::vector<double> unit_factors;
    std::vector<RowSummary> merged;
    std::vector<std::int64_t> predictions;
};

Classifier::Classifier(ProcessSet set, const ClassifierOptions& options) try
    : state_(std::make_shared<State>(set, options)) {
} catch (const std::bad_alloc&) {
    tutti::detail::throw_out_of_memory();
}
Classifier::Classifier(std::shared_ptr<State> state) noexcept : state_(std::move(state)) {}
Classifier::Classifier(Classifier&& other) noexcept = default;
Classifier& Classifier::operator=(Classifier&& other) noexcept = default;
Classifier::~Classifier() = default;

const ProcessSet& Classifier::set() const noexcept { return state_->set; }
const ClassifierOptions& Classifier::options() const noexcept { return state_->shard.options(); }
Share Classifier::classes() const noexcept { return state_->shard.classes(); }
std::size_t Classifier::row_length() const noexcept { return state_->shard.row_length(); }
std::span<float> Classifier::parameters() noexcept { return state_->shard.parameters(); }
std::span<const float> Classifier::parameters() const noexcept { return state_->shard.parameters(); }
std::span<const std::int64_t> Classifier::predictions() const noexcept { return state_->predictions; }

Task<Score> Classifier::forward(std::span<const float> features, std::span<const std::int64_t> labels) {
    return state_->after_hook(state_->forward(features, labels), false, false);
}

Task<> Classifier::backward(std::span<float> feature_gradient, std::span<float> parameter_gradient,
                            BackwardOptions options) {
    return state_->after_hook(state_->backward(feature_gradient, parameter_gradient, options), true, options.adds);
}

void detail::SharedClassifier::set_hook(Hook hook) noexcept { classifier_.state_->hook = std::move(hook); }

Task<> detail::SharedClassifier::shadow_forward() { co_await classifier_.state_->forward({}, {}); }

Task<> detail::SharedClassifier::shadow_backward(Buffer gradient, bool adds) {
    return classifier_.state_->backward({}, {static_cast<float*>(gradient.data()), gradient.count()}, {.adds = adds});
}

}  // namespace tutti::train
