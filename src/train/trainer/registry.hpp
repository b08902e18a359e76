#pragma once

#include <tutti/train/checkpoint.hpp>
#include <tutti/train/trainer.hpp>

#include <deque>
#include <functional>
#include <map>
#include <set>
#include <string>

#include "train/common/buffer_ranges.hpp"
#include "train/trainer/parameter_entry.hpp"

namespace tutti::train::detail {

/// A trainer's parameters and state. What it refuses leaves it as it was.
class Registry {
public:
    /// What belongs to no parameter.
    struct State {
        std::string name;
        Buffer buffer;
        bool is_own;
        bool is_of_module = false;
    };

    Registry(const ProcessSet& set, const Strategy& strategy) : set_(set), strategy_(strategy) {}

    ParameterEntry& add(std::string_view name, Buffer value, const ParameterOptions& options);
    ParameterEntry& add(std::string_view name, Classifier& classifier);
    void add_state(ParameterEntry& entry, std::string_view name, Buffer state);
    void add_state(std::string_view name, Buffer state, bool is_own);

    /// For an adapter.
    ParameterEntry& add_adapted(std::string_view name, Buffer value);
    void add_module_state(std::string_view name, Buffer state);

    /// State that goes with the parameters, and that a checkpoint may lack. The program may have added its memory too.
    void add_trainer_state(std::string_view name, Buffer state);
    void add_trainer_state(ParameterEntry& entry, std::string_view name, Buffer state);

    /// Throws if `entry` is another trainer's.
    void check_owns(const ParameterEntry& entry) const;

    /// Is given a set's members as ranks in the trainer's set, and chooses one by its position, or none.
    using Source = std::function<std::optional<int>(std::span<const int> ranks)>;

    /// What is copied besides the state that belongs to no parameter.
    struct Copied {
        bool parameters = true;    ///< With their state, unless that is sharded.
        bool module_state = true;  ///< An adapter's buffers and frozen parameters.
    };

    /// A collective, from the start on. Gives the members of each set the parameters and state that `source` has.
    Task<> copy_shared(Source source, Copied copied) const;

    /// Says how each tensor is shared.
    void add_to(Checkpoint& checkpoint) const;

    std::deque<ParameterEntry>& entries() noexcept { return entries_; }
    const std::deque<ParameterEntry>& entries() const noexcept { return entries_; }
    const std::vector<State>& states() const noexcept { return states_; }

    std::vector<int> all_ranks() const { return sharers_for({}, {}); }

    /// Null if there is none.
    ParameterEntry* shard() noexcept;

private:
    void check_name(std::string_view name) const;

    /// Takes a name and the memory of its buffers, unless some of that is taken already.
    void reserve(std::string_view role, std::string_view name, const Buffer& buffer,
                 const std::optional<Buffer>& gradient = {});
    void choose_share(ParameterEntry& entry) const;
    static void take_given_gradient(ParameterEntry& entry, const Buffer& gradient);
    std::vector<int> sharers_for(std::string_view name, const ParameterOptions& options) const;

    ProcessSet set_;
    const Strategy& strategy_;
    std::deque<ParameterEntry> entries_;
    std::vector<State> states_;
    std::set<std::string, std::less<>> names_;
    std::map<std::string_view, const ParameterEntry*> first_of_group_;
    BufferRanges ranges_;
    std::size_t turn_ = 0;  // of the next `Division`
};

}  // namespace tutti::train::detail
