#pragma once

#include <tutti/task.hpp>
#include <tutti/train/strategy.hpp>

#include <memory>
#include <vector>

#include "train/common/waiting.hpp"
#include "train/trainer/parameter_entry.hpp"

namespace tutti::train::detail {

/// Gradients with the same sharers that travel as one operation.
class Bucket {
public:
    /// `buffers` cover the entries' gradients, and are alike on all sharers. A sparse entry comes alone.
    static std::unique_ptr<Bucket> make(const Strategy& strategy, std::vector<ParameterEntry*> entries,
                                        std::vector<Buffer> buffers);

    virtual ~Bucket() = default;

    const SharerSet& sharer_set() const noexcept { return *entries_.front()->sharer_set; }
    std::span<ParameterEntry* const> entries() const noexcept { return entries_; }
    bool is_full() const noexcept { return completed_ == entries_.size(); }

    /// `entry`'s gradient is complete.
    void take(ParameterEntry& entry) {
        prepare(entry);
        ++completed_;
    }

    /// It is full.
    virtual void launch() = 0;

    /// Returns when the entries have their combined gradients, times `factor`. It is empty again.
    Task<> finish(double factor, WaitMode mode) {
        completed_ = 0;
        return collect(factor, mode);
    }

protected:
    Bucket(const Strategy& strategy, std::vector<ParameterEntry*> entries)
        : strategy_(strategy), entries_(std::move(entries)) {}

    virtual void prepare(ParameterEntry& /*entry*/) {}
    virtual Task<> collect(double factor, WaitMode mode) = 0;

    /// For the operations, so that an error says which gradients it is about.
    std::string_view name() const noexcept { return entries_.front()->name; }

    /// What a sum must be multiplied by.
    double averaging() const noexcept { return strategy_.op == Op::average ? 1.0 / sharer_set().set.size() : 1; }

    const Strategy& strategy_;
    std::vector<ParameterEntry*> entries_;

private:
    std::size_t completed_ = 0;
};

}  // namespace tutti::train::detail
