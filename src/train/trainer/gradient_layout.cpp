#include "train/trainer/gradient_layout.hpp"

#include <tutti/detail/device.hpp>

#include <algorithm>
#include <map>
#include <ranges>
#include <tuple>

#include "train/trainer/storage.hpp"
#include "train/trainer/strategy_checks.hpp"

namespace tutti::train::detail {

namespace {

/// The shared entries from the last to the first, in runs that fill a bucket. Each list ends with its first parameter.
/// A collective takes buffers of one place only, so a bucket has gradients that each member keeps in one place.
std::vector<std::vector<ParameterEntry*>> sort_into_buckets(std::deque<ParameterEntry>& entries,
                                                            std::size_t bucket_bytes) {
    struct OpenBucket {
        std::size_t list;
        std::size_t bytes = 0;
    };
    std::vector<std::vector<ParameterEntry*>> lists;
    std::map<std::tuple<const SharerSet*, std::string_view, bool, std::uint64_t, ElementType>, OpenBucket> open;
    for (ParameterEntry& entry : entries | std::views::reverse) {
        if (entry.sharer_set == nullptr) continue;
        if (entry.sparse) {
            lists.push_back({&entry});
            continue;
        }
        const ElementType type = entry.division ? entry.value.type() : ElementType::opaque;  // others may mix types
        const auto [place, is_new] =
            open.try_emplace({entry.sharer_set, entry.group, entry.is_reduced_in_backward, entry.places, type},
                             OpenBucket{lists.size()});
        if (is_new) lists.emplace_back();
        OpenBucket& bucket = place->second;
        lists[bucket.list].push_back(&entry);
        bucket.bytes += entry.value.count() * entry.weights.element_size();
        if (entry.group.empty() && bucket.bytes >= bucket_bytes) open.erase(place);
    }
    std::ranges::sort(lists, std::greater(),
                      [](const std::vector<ParameterEntry*>& list) { return list.back()->index; });
    return lists;
}

}  // namespace

GradientLayout::GradientLayout(const ProcessSet& set, const Strategy& strategy, std::deque<ParameterEntry>& entries,
                               const ModelFacts& facts)
    : reduces_each_pass_(strategy.sharding == Sharding::gradients && !set.is_reproducible()),
      shards_(strategy),
      step_reducer_(strategy),
      backward_reducer_(strategy) {
    for (ParameterEntry& entry : entries) {
        entry.places = facts.storage[entry.index].places;
        entry.pool = &pass_gradients_;
        if (entry.division) entry.is_reduced_in_backward = true;
    }
    make_sharer_sets(set, strategy, entries);
    if (strategy.mode != Mode::local_sgd) {
        for (auto& list : sort_into_buckets(entries, strategy.bucket_bytes))
            add_bucket(strategy, std::move(list), facts);
    }
    for (ParameterEntry& entry : entries) {
        bool needs_storage = !entry.sparse || strategy.mode == Mode::local_sgd;  // which averages into it
        if (entry.division) needs_storage = strategy.accumulation > 1 && !reduces_each_pass_;
        if (!entry.gradient && needs_storage) allocate_storage(std::array{&entry});
        // All members of a checkpoint have the same tensors, even one that shares this parameter with nobody.
        const bool is_quantized = quantized_bits(strategy) > 0 && !strategy.outer && !entry.sparse && !entry.is_local;
        if (is_quantized && !entry.residual) entry.residual = allocate_floats(entry.value.count());
        reducer_of(entry).add(entry);
    }
}

void GradientLayout::make_sharer_sets(const ProcessSet& set, const Strategy& strategy,
                                      std::deque<ParameterEntry>& entries) {
    const SetOptions options{
        .lanes = strategy.lanes,
        .hierarchical = strategy.hierarchical,
        .rounds_on_each_host = strategy.compression != Compression::none && quantized_bits(strategy) == 0,
        .high_priority = true};
    std::map<std::vector<int>, const SharerSet*> by_ranks;
    for (ParameterEntry& entry : entries) {
        const bool needs_set_alone = entry.division || strategy.outer;
        if (entry.sharers.size() < (needs_set_alone ? 1 : 2)) continue;
        const SharerSet*& known = by_ranks[entry.sharers];
        if (known == nullptr)
            known = &sharer_sets_.emplace_back(SharerSet{set.subset(entry.sharers, options), entry.sharers});
        entry.sharer_set = known;
    }
}

void GradientLayout::add_bucket(const Strategy& strategy, std::vector<ParameterEntry*> entries,
                                const ModelFacts& facts) {
    std::vector<Buffer> buffers;
    std::map<ElementType, std::vector<ParameterEntry*>> adjacent;
    for (ParameterEntry* entry : entries) {
        if (entry->sparse || entry->division) continue;
        if (facts.storage[entry->index].is_allocated && strategy.op != Op::adasum) {
            adjacent[entry->weights.type()].push_back(entry);
        } else {
            if (!entry->gradient) allocate_storage({&entry, 1});
            buffers.push_back(entry->gradient->slice(0, entry->value.count()));
        }
    }
    for (const auto& [type, list] : adjacent) buffers.push_back(allocate_storage(list));
    std::unique_ptr<Bucket> bucket =
        entries.front()->division ? shards_.make_bucket(entries) : Bucket::make(strategy, entries, std::move(buffers));
    for (ParameterEntry* entry : entries) entry->bucket = bucket.get();
    reducer_of(*entries.front()).add(std::move(bucket));
}

Buffer GradientLayout::allocate_storage(std::span<ParameterEntry* const> entries) {
    constexpr std::size_t alignment = 64;  // of each gradient, for the user's vector instructions
    const ElementType type = entries.front()->weights.type();
    const auto padded = [&](const ParameterEntry* entry) {
        const std::size_t unit = alignment / size_of(type);
        return (entry->value.count() + unit - 1) / unit * unit;
    };
    std::size_t count = 0;
    for (const ParameterEntry* entry : entries) count += padded(entry);

    const auto [storage, memory] = allocate_beside(entries.front()->value, type, count);
    tutti::detail::device_memory::clear(storage);

    for (std::size_t offset = 0; ParameterEntry * entry : entries) {
        entry->gradient = Buffer(storage.slice(offset, entry->value.count()), entry->value.shape());
        entry->memory = memory;
        offset += padded(entry);
    }
    return storage;
}

}  // namespace tutti::train::detail
