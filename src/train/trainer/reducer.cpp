#include "train/trainer/reducer.hpp"

#include <tutti/detail/device.hpp>
#include <tutti/when_all.hpp>

#include <algorithm>

namespace tutti::train::detail {

namespace {

void read_flags(std::span<ParameterEntry* const> entries, std::vector<std::uint8_t>& flags) {
    flags.resize(entries.size());
    std::ranges::transform(entries, flags.begin(), &ParameterEntry::holds_gradient);
}

void write_flags(std::span<ParameterEntry* const> entries, std::span<const std::uint8_t> flags) noexcept {
    for (std::size_t index = 0; index < entries.size(); ++index) entries[index]->holds_gradient = flags[index] != 0;
}

}  // namespace

double divisor_for(const Strategy& strategy, std::ptrdiff_t active, int members) noexcept {
    return static_cast<double>(strategy.divisor == Divisor::active && active > 0 ? active : members);
}

void Reducer::add(ParameterEntry& entry) {
    entries_.push_back(&entry);
    if (entry.bucket == nullptr) return;
    const auto known = std::ranges::find(usages_, entry.sharer_set,
                                         [](const Usage& usage) { return usage.entries.front()->sharer_set; });
    (known != usages_.end() ? *known : usages_.emplace_back()).entries.push_back(&entry);
}

void Reducer::complete(ParameterEntry& entry) {
    if (std::exchange(entry.is_complete, true)) return;
    if (entry.sparse) {
        if (!entry.holds_gradient) entry.sparse->indices.clear();
        entry.sparse->coalesce();
    } else if (entry.gradient && !entry.holds_gradient) {
        tutti::detail::device_memory::clear(*entry.gradient);
    }
    if (entry.bucket != nullptr) entry.bucket->take(entry);
}

void Reducer::launch_full_buckets() {
    while (is_next_bucket_full()) buckets_[launched_++]->launch();
}

void Reducer::launch_all() {
    // One after the other, since a bucket may borrow memory until it has travelled.
    for (const auto& bucket : buckets_) {
        for (ParameterEntry* entry : bucket->entries()) complete(*entry);
        launch_full_buckets();
    }
    for (ParameterEntry* entry : entries_) complete(*entry);
    for (Usage& usage : usages_) {
        read_flags(usage.entries, usage.is_used);
        const ProcessSet& set = usage.entries.front()->sharer_set->set;
        usage.reduced = set.allreduce(usage.is_used, {.op = Op::bit_or, .name = "the parameters that were used"});
    }
}

Task<> Reducer::finish(std::span<const Announcement> announcements, WaitMode mode, bool is_last) {
    std::exception_ptr error;
    for (const auto& bucket : buckets_) {
        const SharerSet& sharer_set = bucket->sharer_set();
        const int active = sharer_set.count([&](int rank) { return !is_last || announcements[rank].has_data; });
        const double factor = sharer_set.set.size() / divisor_for(strategy_, active, sharer_set.set.size());
        co_await keeping_first_error(bucket->finish(factor, mode), error);
    }
    for (Usage& usage : usages_) {
        co_await keeping_first_error(wait_for(usage.reduced, mode), error);
        write_flags(usage.entries, usage.is_used);
    }
    for (ParameterEntry* entry : entries_) entry->is_reported = entry->is_complete = false;
    launched_ = 0;
    if (error) std::rethrow_exception(error);
}

Task<> Reducer::broadcast(ProcessSet set, int root) {
    std::vector<std::uint8_t> is_held;
    read_flags(entries_, is_held);
    co_await set.broadcast(is_held, {.root = root, .name = "the parameters that have gradients"});
    write_flags(entries_, is_held);

    std::vector<Future<>> copies;
    for (const ParameterEntry* entry : entries_) {
        if (entry->holds_gradient)
            copies.push_back(entry->sharer_set->set.broadcast(*entry->gradient, {.root = root, .name = entry->name}));
    }
    co_await when_all(copies);
}

void Reducer::discard_gradients() noexcept {
    for (ParameterEntry* entry : entries_) entry->holds_gradient = false;
}

}  // namespace tutti::train::detail
