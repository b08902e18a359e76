#include "train/trainer/storage.hpp"

#include <tutti/detail/device.hpp>
#include <tutti/mapped.hpp>

#include <algorithm>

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

}  // namespace tutti::train::detail
