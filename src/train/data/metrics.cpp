#include <tutti/train/metrics.hpp>

#include <array>
#include <cmath>
#include <cstdint>
#include <limits>
#include <mutex>
#include <utility>

#include "train/common/agreement.hpp"
#include "train/common/errors.hpp"
#include "train/common/waiting.hpp"

namespace tutti::train {

namespace {

enum class MetricKind : std::uint8_t { mean, sum, min, max };

const char* kind_text(MetricKind kind) {
    constexpr std::array texts{"a mean", "a sum", "a minimum", "a maximum"};
    return texts.at(static_cast<std::size_t>(kind));
}

struct MetricTotal {
    double value = 0;  ///< Of a mean, the weighted sum.
    double weight = 0;
};

using MetricKey = std::pair<std::string, MetricKind>;
using MetricTotals = std::map<MetricKey, MetricTotal>;

void merge_total(MetricTotals& totals, const MetricKey& key, const MetricTotal& more) {
    const auto [place, is_new] = totals.try_emplace(key, more);
    if (is_new) return;
    MetricTotal& total = place->second;
    total.weight += more.weight;
    if (key.second == MetricKind::mean || key.second == MetricKind::sum) {
        total.value += more.value;
    } else if (std::isnan(more.value) ||
               (key.second == MetricKind::min ? more.value < total.value : more.value > total.value)) {
        total.value = more.value;
    }
}

Task<std::map<std::string, double>> reduce_totals(ProcessSet set, MetricTotals own) {
    try {
        const detail::Agreement agreement{set, "metrics", "the metrics cannot be combined", "give each its own name"};
        detail::MemberReport kinds;
        for (const auto& [key, total] : own) kinds.values.emplace_back(detail::quote(key.first), kind_text(key.second));
        const std::vector<MetricTotals> gathered = co_await agreement.gather(kinds, own);
        MetricTotals combined;
        for (const MetricTotals& totals : gathered) {
            for (const auto& [key, total] : totals) merge_total(combined, key, total);
        }
        std::map<std::string, double> results;
        for (const auto& [key, total] : combined) {
            double result = total.value;
            if (key.second == MetricKind::mean) {
                result = total.weight > 0 ? result / total.weight : std::numeric_limits<double>::quiet_NaN();
            }
            results.emplace(key.first, result);
        }
        co_return results;
    } catch (...) {
        detail::rethrow_for(set);
    }
}

}  // namespace

struct Metrics::State {
    explicit State(const ProcessSet& members) : set(members) {}

    void add(std::string_view name, MetricKind kind, const MetricTotal& total) try {
        const std::scoped_lock hold(mutex);
        merge_total(totals, MetricKey(name, kind), total);
    } catch (const std::bad_alloc&) {
        tutti::detail::throw_out_of_memory();
    }

    ProcessSet set;
    std::mutex mutex;
    MetricTotals totals;
};

Metrics::Metrics(ProcessSet set) try : state_(std::make_unique<State>(set)) {
} catch (const std::bad_alloc&) {
    tutti::detail::throw_out_of_memory();
}
Metrics::Metrics(Metrics&&) noexcept = default;
Metrics& Metrics::operator=(Metrics&&) noexcept = default;
Metrics::~Metrics() = default;

void Metrics::add_mean(std::string_view name, double value, double weight) {
    if (!std::isfinite(weight) || weight < 0) {
        detail::throw_invalid("the metric {} was given the weight {}; a weight is finite and not negative",
                              detail::quote(name), weight);
    }
    state_->add(name, MetricKind::mean, {weight > 0 ? value * weight : 0, weight});
}

void Metrics::add_sum(std::string_view name, double value) { state_->add(name, MetricKind::sum, {value}); }
void Metrics::add_min(std::string_view name, double value) { state_->add(name, MetricKind::min, {value}); }
void Metrics::add_max(std::string_view name, double value) { state_->add(name, MetricKind::max, {value}); }

Task<std::map<std::string, double>> Metrics::reduce() {
    const std::scoped_lock hold(state_->mutex);
    return reduce_totals(state_->set, std::exchange(state_->totals, {}));
}

}  // namespace tutti::train
