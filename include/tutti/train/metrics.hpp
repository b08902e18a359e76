#pragma once

#include <tutti/export.hpp>
#include <tutti/process_set.hpp>
#include <tutti/task.hpp>

#include <map>
#include <memory>
#include <string>
#include <string_view>

namespace tutti::train {

/// Named numbers that each member adds to without communication, from any thread. A NaN makes its metric NaN.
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

}  // namespace tutti::train
