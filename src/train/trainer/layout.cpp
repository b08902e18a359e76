#include "train/trainer/layout.hpp"

#include <tutti/cuda.hpp>
#include <tutti/mapped.hpp>

#include <algorithm>
#include <map>
#include <ranges>
#include <tuple>

namespace tutti::train::detail {

namespace {

/// The shared entries from the last to the first, in runs that fill a bucket. Each list ends with its first parameter.
std::vector<std::vector<Entry*>> sort_into_buckets(std::deque<Entry>& entries, std::size_t bucket_bytes) {
    struct Filling {
        std::size_t list;
        std::size_t bytes = 0;
    };
    std::vector<std::vector<Entry*>> lists;
    std::map<std::tuple<const Team*, std::string_view, bool>, Filling> open;
    for (Entry& entry : entries | std::views::reverse) {
        if (entry.team == nullptr) continue;
        if (entry.sparse) {
            lists.push_back({&entry});
            continue;
        }
        const auto [place, is_new] =
            open.try_emplace({entry.team, entry.group, entry.is_reduced_in_backward}, Filling{lists.size()});
        if (is_new) lists.emplace_back();
        Filling& filling = place->second;
        lists[filling.list].push_back(&entry);
        filling.bytes += entry.value.count() * entry.value.element_size();
        if (entry.group.empty() && filling.bytes >= bucket_bytes) open.erase(place);
    }
    std::ranges::sort(lists, std::greater(), [](const std::vector<Entry*>& list) { return list.back()->index; });
    return lists;
}

}  // namespace

Layout::Layout(const ProcessSet& set, const Strategy& strategy, std::deque<Entry>& entries, const Agreement& agreement)
    : step_reducer_(strategy), backward_reducer_(strategy) {
    form_teams(set, strategy, entries);
    if (strategy.mode != Mode::local_sgd) {
        for (auto& list : sort_into_buckets(entries, strategy.bucket_bytes))
            add_bucket(strategy, std::move(list), agreement);
    }
    for (Entry& entry : entries) {
        const bool needs_storage = !entry.sparse || strategy.mode == Mode::local_sgd;  // which averages into it
        if (!entry.gradient && needs_storage) offer_storage(std::array{&entry});
        reducer_of(entry).add(entry);
    }
}

void Layout::form_teams(const ProcessSet& set, const Strategy& strategy, std::deque<Entry>& entries) {
    const SetOptions options{.lanes = strategy.lanes,
                             .hierarchical = strategy.hierarchical,
                             .rounds_on_each_host = strategy.compression != Compression::none};
    for (Entry& entry : entries) {
        if (entry.sharers.size() < 2) continue;
        const auto known = std::ranges::find(teams_, entry.sharers, &Team::ranks);
        entry.team = known != teams_.end()
                         ? &*known
                         : &teams_.emplace_back(Team{set.subset(entry.sharers, options), entry.sharers});
    }
}

void Layout::add_bucket(const Strategy& strategy, std::vector<Entry*> entries, const Agreement& agreement) {
    std::vector<Buffer> stretches;
    std::map<std::pair<ElementType, std::uint64_t>, std::vector<Entry*>> neighbours;
    for (Entry* entry : entries) {
        if (entry->sparse) continue;
        const Storage& storage = agreement.storage[entry->index];
        if (storage.is_offered && strategy.op != Op::adasum) {
            neighbours[{entry->value.type(), storage.places}].push_back(entry);
        } else {
            if (!entry->gradient) offer_storage({&entry, 1});
            stretches.push_back(entry->gradient->slice(0, entry->value.count()));
        }
    }
    for (const auto& [kind, list] : neighbours) stretches.push_back(offer_storage(list));
    std::unique_ptr<Bucket> bucket = Bucket::make(strategy, entries, std::move(stretches));
    for (Entry* entry : entries) entry->bucket = bucket.get();
    reducer_of(*entries.front()).add(std::move(bucket));
}

Buffer Layout::offer_storage(std::span<Entry* const> entries) {
    constexpr std::size_t alignment = 64;  // of each gradient, for the user's vector instructions
    const Buffer& like = entries.front()->value;
    const auto padded = [&](const Entry* entry) {
        const std::size_t unit = alignment / like.element_size();
        return (entry->value.count() + unit - 1) / unit * unit;
    };
    std::size_t count = 0;
    for (const Entry* entry : entries) count += padded(entry);

    Buffer storage = like;
    std::shared_ptr<void> memory;
    if (like.on_device()) {
        const auto array = std::make_shared<cuda::Array>(like, count);
        memory = array;
        storage = array->buffer();
    } else {
        const auto bytes = std::make_shared<MappedVector<std::byte>>(count * like.element_size());
        memory = bytes;
        storage = {bytes->data(), count, like.type()};
    }
    cuda::clear(storage);

    for (std::size_t offset = 0; Entry * entry : entries) {
        entry->gradient = Buffer(storage.slice(offset, entry->value.count()), entry->value.shape());
        entry->memory = memory;
        offset += padded(entry);
    }
    return storage;
}

}  // namespace tutti::train::detail
