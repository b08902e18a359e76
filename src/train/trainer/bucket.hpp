#pragma once

#include <tutti/task.hpp>
#include <tutti/train/strategy.hpp>

#include <memory>
#include <vector>

#include "train/trainer/entry.hpp"
#include "train/trainer/waiting.hpp"

namespace tutti::train::detail {

/// Gradients of one team that travel as one operation.
class Bucket {
public:
    /// `stretches` cover the entries' gradients, and are alike on all of the team. A sparse entry comes alone.
    static std::unique_ptr<Bucket> make(const Strategy& strategy, std::vector<Entry*> entries,
                                        std::vector<Buffer> stretches);

    virtual ~Bucket() = default;

    const Team& team() const noexcept { return *entries_.front()->team; }
    bool is_full() const noexcept { return sealed_ == entries_.size(); }

    /// `entry`'s gradient is complete.
    void take(Entry& entry) {
        prepare(entry);
        ++sealed_;
    }

    /// It is full.
    virtual void launch() = 0;

    /// Returns when the entries have their combined gradients, times `factor`. It is empty again.
    Task<> finish(double factor, Waiting waiting) {
        sealed_ = 0;
        return collect(factor, waiting);
    }

protected:
    Bucket(const Strategy& strategy, std::vector<Entry*> entries) : strategy_(strategy), entries_(std::move(entries)) {}

    virtual void prepare(Entry& /*entry*/) {}
    virtual Task<> collect(double factor, Waiting waiting) = 0;

    /// For the operations, so that an error says which gradients it is about.
    std::string_view name() const noexcept { return entries_.front()->name; }

    /// What a sum must be multiplied by.
    double averaging() const noexcept { return strategy_.op == Op::average ? 1.0 / team().set.size() : 1; }

    const Strategy& strategy_;
    std::vector<Entry*> entries_;

private:
    std::size_t sealed_ = 0;
};

}  // namespace tutti::train::detail
