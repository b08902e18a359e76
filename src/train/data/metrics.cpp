#include <tutti/train/metrics.hpp>

#include <array>
#include <cmath>
#include <cstdint>
#include <limits>
#include <mutex>
#include <utility>

#include "base/text.hpp"

namespace tutti::train {

namespace {

enum class MetricKind : std::uint8_t { mean, sum, min, max };

const char* kind_text(MetricKind kind) {
    constexpr std::array texts{"a mean", "a sum", "a minimum", "a maximum"};
    return texts.at(static_cast<std::size_t>(kind));
}

struct Tally {
    double value = 0;  ///< Of a mean, the weighted sum.
    double weight = 0;
};

using MetricKey = std::pair<std::string, MetricKind>;
using Tallies = std::map<MetricKey, Tally>;

void merge_tally(Tallies& tallies, const MetricKey& key, const Tally& more) {
    const auto [place, is_new] = tallies.try_emplace(key, more);
    if (is_new) return;
    Tally& tally = place->second;
    tally.weight += more.weight;
    if (key.second == MetricKind::mean || key.second == MetricKind::sum) {
        tally.value += more.value;
    } else if (std::isnan(more.value) ||
               (key.second == MetricKind::min ? more.value < tally.value : more.value > tally.value)) {
        tally.value = more.value;
    }
}

Task<std::map<std::string, double>> reduce_tallies(ProcessSet set, Tallies own) {
    const std::vector<Tallies> gathered = co_await set.allgather_value(own, {.name = "metrics"});
    Tallies total;
    std::map<std::string, std::pair<MetricKind, int>> first_uses;
    for (int rank = 0; rank < set.size(); ++rank) {
        const int user = set.members()[rank];
        for (const auto& [key, tally] : gathered[rank]) {
            const auto [kind, first_user] = first_uses.try_emplace(key.first, key.second, user).first->second;
            if (kind != key.second) {
                std::vector blamed{first_user};
                if (user != first_user) blamed.push_back(user);
                throw Error(Errc::mismatch,
                            fmt::format("the metric {} is {} on rank {}, but {} on rank {}; give each its own name",
                                        tutti::detail::quote(key.first), kind_text(kind), first_user,
                                        kind_text(key.second), user),
                            blamed);
            }
            merge_tally(total, key, tally);
        }
    }
    std::map<std::string, double> results;
    for (const auto& [key, tally] : total) {
        double result = tally.value;
        if (key.second == MetricKind::mean) {
            result = tally.weight > 0 ? result / tally.weight : std::numeric_limits<double>::quiet_NaN();
        }
        results.emplace(key.first, result);
    }
    co_return results;
}

}  // namespace

struct Metrics::State {
    explicit State(const ProcessSet& members) : set(members) {}

    void add(std::string_view name, MetricKind kind, const Tally& tally) {
        const std::scoped_lock hold(mutex);
        merge_tally(tallies, MetricKey(name, kind), tally);
    }

    ProcessSet set;
    std::mutex mutex;
    Tallies tallies;
};

Metrics::Metrics(ProcessSet set) : state_(std::make_unique<State>(set)) {}
Metrics::Metrics(Metrics&&) noexcept = default;
Metrics& Metrics::operator=(Metrics&&) noexcept = default;
Metrics::~Metrics() = default;

void Metrics::add_mean(std::string_view name, double value, double weight) {
    if (!std::isfinite(weight) || weight < 0) {
        throw Error(Errc::invalid_argument,
                    fmt::format("the metric {} was given the weight {}; a weight is finite and not negative",
                                tutti::detail::quote(name), weight));
    }
    state_->add(name, MetricKind::mean, {weight > 0 ? value * weight : 0, weight});
}

void Metrics::add_sum(std::string_view name, double value) { state_->add(name, MetricKind::sum, {value}); }
void Metrics::add_min(std::string_view name, double value) { state_->add(name, MetricKind::min, {value}); }
void Metrics::add_max(std::string_view name, double value) { state_->add(name, MetricKind::max, {value}); }

Task<std::map<std::string, double>> Metrics::reduce() {
    const std::scoped_lock hold(state_->mutex);
    return reduce_tallies(state_->set, std::exchange(state_->tallies, {}));
}

}  // namespace tutti::train
