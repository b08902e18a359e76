#include "train/trainer/gradient_layout.hpp"

#include <tutti/detail/device.hpp>

#include <algorithm>
#include <map>
#include <ranges>
#include <tuple>

#include "train/trainer/storage.hpp"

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
    std::map<std::tuple<const SharerSet*, std::string_view, bool, std::uint64_t>, OpenBucket> open;
    for (ParameterEntry& entry : entries | std::views::reverse) {
        if (entry.sharer_set == nullptr) continue;
        if (entry.sparse) {
            lists.push_back({&entry});
            continue;
        }
        const auto [place, is_new] = open.try_emplace(
            {entry.sharer_set, entry.group, entry.is_reduced_in_backward, entry.places}, OpenBucket{lists.size()});
        if (is_new) lists.emplace_back();
        OpenBucket& bucket = place->second;
        lists[bucket.list].push_back(&entry);
        bucket.bytes += entry.value.count() * entry.value.element_size();
        if (entry.group.empty() && bucket.bytes >= bucket_bytes) open.erase(place);
    }
    std::ranges::sort(lists, std::greater(),
                      [](const std::vector<ParameterEntry*>& list) { return list.back()->index; });
    return lists;
}

}  // namespace

GradientLayout::GradientLayout(const ProcessSet& set, const Strategy& strategy, std::deque<ParameterEntry>& entries,
                               const ModelFacts& facts)
    : step_reducer_(strategy), backward_reducer_(strategy) {
    for (ParameterEntry& entry : entries) entry.places = facts.storage[entry.index].places;
    make_sharer_sets(set, strategy, entries);
    if (strategy.mode != Mode::local_sgd) {
        for (auto& list : sort_into_buckets(entries, strategy.bucket_bytes))
            add_bucket(strategy, std::move(list), facts);
    }
    for (ParameterEntry& entry : entries) {
        const bool needs_storage = !entry.sparse || strategy.mode == Mode::local_sgd;  // which averages into it
        if (!entry.gradient && needs_storage) allocate_storage(std::array{&entry});
        reducer_of(entry).add(entry);
    }
}

void GradientLayout::make_sharer_sets(const ProcessSet& set, const Strategy& strategy,
                                      std::deque<ParameterEntry>& entries) {
    const SetOptions options{.lanes = strategy.lanes,
                             .hierarchical = strategy.hierarchical,
                             .rounds_on_each_host = strategy.compression != Compression::none,
                             .high_priority = true};
    std::map<std::vector<int>, const SharerSet*> by_ranks;
    for (ParameterEntry& entry : entries) {
        if (entry.sharers.size() < 2) continue;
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
        if (entry->sparse) continue;
        if (facts.storage[entry->index].is_allocated && strategy.op != Op::adasum) {
            adjacent[entry->value.type()].push_back(entry);
        } else {
            if (!entry->gradient) allocate_storage({&entry, 1});
            buffers.push_back(entry->gradient->slice(0, entry->value.count()));
        }
    }
    for (const auto& [type, list] : adjacent) buffers.push_back(allocate_storage(list));
    std::unique_ptr<Bucket> bucket = Bucket::make(strategy, entries, std::move(buffers));
    for (ParameterEntry* entry : entries) entry->bucket = bucket.get();
    reducer_of(*entries.front()).add(std::move(bucket));
}

Buffer GradientLayout::allocate_storage(std::span<ParameterEntry* const> entries) {
    constexpr std::size_t alignment = 64;  // of each gradient, for the user's vector instructions
    const Buffer& like = entries.front()->value;
    const auto padded = [&](const ParameterEntry* entry) {
        const std::size_t unit = alignment / like.element_size();
        return (entry->value.count() + unit - 1) / unit * unit;
    };
    std::size_t count = 0;
    for (const ParameterEntry* entry : entries) count += padded(entry);

    const auto [storage, memory] = allocate_beside(like, like.type(), count);
    tutti::detail::device_memory::clear(storage);

    for (std::size_t offset = 0; ParameterEntry * entry : entries) {
        entry->gradient = Buffer(storage.slice(offset, entry->value.count()), entry->value.shape());
        entry->memory = memory;
        offset += padded(entry);
    }
    return storage;
}

}  // namespace tutti::train::detail
