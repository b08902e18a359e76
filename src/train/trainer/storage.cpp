#include "train/trainer/storage.hpp"

#include <tutti/detail/device.hpp>
#include <tutti/mapped.hpp>

#include <algorithm>
#include <optional>

namespace tutti::train::detail {

Storage allocate_beside(const Buffer& like, ElementType type, std::size_t count) {
    if (!like.on_device()) {
        const auto bytes = std::make_shared<MappedVector<std::byte>>(count * size_of(type));
        return {{bytes->data(), count, type}, bytes};
    }
    tutti::detail::View model = tutti::detail::view_of(like);
    model.type = type;
    model.element_size = size_of(type);
    model.count = std::min<std::size_t>(model.count, 1);  // enough to find the device
    const auto array =
        std::make_shared<tutti::detail::device_memory::Array>(tutti::detail::Access::make<Buffer>(model), count);
    return {array->buffer(), array};
}

Storage allocate_floats(std::size_t count) {
    const auto floats = std::make_shared<std::vector<float>>(count);
    return {*floats, floats};
}

BufferPool::Loan BufferPool::lend(const Buffer& like, ElementType type, std::size_t count) {
    const std::scoped_lock hold(mutex_);
    auto chosen = free_.end();
    for (auto storage = free_.begin(); storage != free_.end(); ++storage) {
        if (storage->buffer.type() != type || storage->buffer.on_device() != like.on_device()) continue;
        chosen = storage;
        if (storage->buffer.count() >= count) break;
    }
    std::optional<Storage> whole;
    if (chosen != free_.end()) {
        if (chosen->buffer.count() >= count) whole = *chosen;
        free_.erase(chosen);  // one that is too small is replaced
    }
    if (!whole) whole = allocate_beside(like, type, count);
    return {whole->buffer.slice(0, count), *whole};
}

void BufferPool::take_back(Loan loan) {
    if (loan.whole.memory == nullptr) return;
    const std::scoped_lock hold(mutex_);
    const auto count_of = [](const Storage& storage) { return storage.buffer.count(); };
    const auto place = std::ranges::lower_bound(free_, count_of(loan.whole), {}, count_of);
    free_.insert(place, std::move(loan.whole));
}

}  // namespace tutti::train::detail
