#pragma once

#include <tutti/export.hpp>
#include <tutti/process_set.hpp>
#include <tutti/task.hpp>
#include <tutti/value.hpp>

#include <cstddef>
#include <map>
#include <memory>
#include <span>
#include <string>
#include <string_view>
#include <vector>

namespace tutti::train {

/// Named numbers that each member adds to without communication, from one thread at a time. A NaN spoils its metric.
class TUTTI_API Metrics {
public:
    explicit Metrics(ProcessSet set);
    Metrics(Metrics&&) noexcept;
    Metrics& operator=(Metrics&&) noexcept;
    ~Metrics();

    /// A `value` of weight 0 is ignored, and the mean of no weight is NaN. Throws `Errc::invalid_argument` if `weight`
    /// is negative or not finite.
    void add_mean(std::string_view name, double value, double weight = 1);
    void add_sum(std::string_view name, double value);
    void add_min(std::string_view name, double value);
    void add_max(std::string_view name, double value);

    /// Takes what has been added, so that this starts afresh. The task is one collective of the set, and gives all
    /// members the same bits for every name that any of them has used. If a name was used for two kinds of metric, it
    /// throws `Errc::mismatch` on all members, and does not fail the set.
    Task<std::map<std::string, double>> reduce();

private:
    struct State;
    std::unique_ptr<State> state_;
};

/// A collective. Rank 0 gets all members' `result`s in rank order. The others get an empty vector, and are sent none.
template <Value T>
Task<std::vector<T>> gather_results(ProcessSet set, T result) {
    tutti::detail::ValueEncoder encoder;
    encoder(result);
    std::vector<std::size_t> splits(set.size());
    splits[0] = encoder.bytes.size();
    const std::string name = ("results of type " + tutti::detail::describe<T>()).substr(0, 1024);
    const auto arrived = co_await set.alltoall_ragged(encoder.bytes, splits, {.name = name});

    std::vector<T> results;
    if (set.rank() != 0) co_return results;
    std::span<const std::byte> rest(arrived.values);
    for (int rank = 0; rank < set.size(); ++rank) {
        results.push_back(
            tutti::detail::ValueDecoder::decode<T>(rest.first(arrived.counts[rank]), set.members()[rank]));
        rest = rest.subspan(arrived.counts[rank]);
    }
    co_return results;
}

}  // namespace tutti::train
