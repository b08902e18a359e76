#pragma once

#include <tutti/train/checkpoint.hpp>
#include <tutti/train/trainer.hpp>

#include <deque>
#include <set>
#include <string>

#include "train/trainer/entry.hpp"

namespace tutti::train::detail {

/// A trainer's parameters and state. What it refuses leaves it as it was.
class Registry {
public:
    /// What belongs to no parameter.
    struct State {
        std::string name;
        Buffer buffer;
        bool is_own;
    };

    Registry(const Run& owner, const ProcessSet& set, const Strategy& strategy)
        : owner_(owner), set_(set), strategy_(strategy) {}

    Entry& add(std::string_view name, Buffer value, const ParameterOptions& options);
    Entry& add(std::string_view name, Classifier& classifier);
    void add_state(Entry& entry, std::string_view name, Buffer state);
    void add_state(std::string_view name, Buffer state, bool is_own);

    /// Says how each tensor is shared.
    void add_to(Checkpoint& checkpoint) const;

    std::deque<Entry>& entries() noexcept { return entries_; }
    const std::deque<Entry>& entries() const noexcept { return entries_; }
    const std::vector<State>& states() const noexcept { return states_; }

    /// Null if there is none.
    Entry* shard() noexcept;

private:
    void check_name(std::string_view name) const;
    std::vector<int> sharers_for(std::string_view name, const ParameterOptions& options) const;

    const Run& owner_;
    ProcessSet set_;
    const Strategy& strategy_;
    std::deque<Entry> entries_;
    std::vector<State> states_;
    std::set<std::string, std::less<>> names_;
};

}  // namespace tutti::train::detail
