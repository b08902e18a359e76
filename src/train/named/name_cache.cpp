#include "train/named/name_cache.hpp"

#include <utility>

namespace tutti::detail::named {

std::optional<std::size_t> NameCache::find(const Submission& submission) const {
    const auto found = by_name_.find(submission.name);
    if (found == by_name_.end() || !submission.bad_argument.empty()) return std::nullopt;
    const Slot& slot = slots_[found->second];
    if (slot.fields != submission.fields || slot.on_device_here != submission.on_device) return std::nullopt;
    return found->second;
}

const NameCache::Slot& NameCache::use(std::size_t slot, std::uint64_t round) {
    slots_[slot].round = round;
    by_use_.splice(by_use_.end(), by_use_, places_[slot]);
    return slots_[slot];
}

void NameCache::keep(const std::string& name, std::uint64_t round) {
    if (const auto found = by_name_.find(name); found != by_name_.end()) use(found->second, round);
}

void NameCache::store(Slot slot) {
    std::size_t index = slots_.size();
    if (const auto found = by_name_.find(slot.name); found != by_name_.end()) {
        index = found->second;
    } else if (index < capacity) {
        slots_.emplace_back();
        places_.push_back(by_use_.insert(by_use_.end(), index));
    } else {
        index = by_use_.front();
        if (slots_[index].round == slot.round) return;
        by_name_.erase(slots_[index].name);
    }
    by_name_[slot.name] = index;
    slots_[index] = std::move(slot);
    use(index, slots_[index].round);
}

}  // namespace tutti::detail::named
