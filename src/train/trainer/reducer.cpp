#include "train/trainer/reducer.hpp"

#include <tutti/cuda.hpp>
#include <tutti/when_all.hpp>

#include <algorithm>

namespace tutti::train::detail {

namespace {

void read_holdings(std::span<Entry* const> entries, std::vector<std::uint8_t>& flags) {
    flags.resize(entries.size());
    std::ranges::transform(entries, flags.begin(), &Entry::holds_gradient);
}

void write_holdings(std::span<Entry* const> entries, std::span<const std::uint8_t> flags) noexcept {
    for (std::size_t index = 0; index < entries.size(); ++index) entries[index]->holds_gradient = flags[index] != 0;
}

}  // namespace

double divisor_for(const Strategy& strategy, std::ptrdiff_t active, int members) noexcept {
    return static_cast<double>(strategy.divisor == Divisor::active && active > 0 ? active : members);
}

void Reducer::add(Entry& entry) {
    entries_.push_back(&entry);
    if (entry.bucket == nullptr) return;
    const auto known =
        std::ranges::find(usages_, entry.team, [](const Usage& usage) { return usage.entries.front()->team; });
    (known != usages_.end() ? *known : usages_.emplace_back()).entries.push_back(&entry);
}

void Reducer::seal(Entry& entry) {
    if (std::exchange(entry.is_sealed, true)) return;
    if (entry.sparse) {
        if (!entry.holds_gradient) entry.sparse->indices.clear();
        entry.sparse->coalesce();
    } else if (!entry.holds_gradient) {
        cuda::clear(*entry.gradient);
    }
    if (entry.bucket != nullptr) entry.bucket->take(entry);
}

void Reducer::launch_full_buckets() {
    while (is_next_bucket_full()) buckets_[launched_++]->launch();
}

void Reducer::launch_all() {
    for (Entry* entry : entries_) seal(*entry);
    launch_full_buckets();
    for (Usage& usage : usages_) {
        read_holdings(usage.entries, usage.is_used);
        const ProcessSet& set = usage.entries.front()->team->set;
        usage.reduced = set.allreduce(usage.is_used, {.op = Op::bit_or, .name = "the parameters that were used"});
    }
}

Task<> Reducer::finish(std::span<const Ballot> ballots, Waiting waiting) {
    std::exception_ptr error;
    for (const auto& bucket : buckets_) {
        const Team& team = bucket->team();
        const int active = team.count([&](int rank) { return ballots[rank].has_data; });
        const double factor = team.set.size() / divisor_for(strategy_, active, team.set.size());
        co_await noting_error(bucket->finish(factor, waiting), error);
    }
    for (Usage& usage : usages_) {
        co_await noting_error(wait_for(usage.reduced, waiting), error);
        write_holdings(usage.entries, usage.is_used);
    }
    for (Entry* entry : entries_) entry->is_reported = entry->is_sealed = false;
    launched_ = 0;
    if (error) std::rethrow_exception(error);
}

Task<> Reducer::broadcast(ProcessSet set, int root) {
    std::vector<std::uint8_t> is_held;
    read_holdings(entries_, is_held);
    co_await set.broadcast(is_held, {.root = root, .name = "the parameters that have gradients"});
    write_holdings(entries_, is_held);

    std::vector<Future<>> copies;
    for (const Entry* entry : entries_) {
        if (entry->holds_gradient)
            copies.push_back(entry->team->set.broadcast(*entry->gradient, {.root = root, .name = entry->name}));
    }
    co_await when_all(copies);
}

void Reducer::discard_gradients() noexcept {
    for (Entry* entry : entries_) entry->holds_gradient = false;
}

}  // namespace tutti::train::detail
