#include "train/checkpoint/tensor.hpp"

#include <tutti/detail/device.hpp>

#include <fmt/ranges.h>

#include <cstdint>

#include "base/text.hpp"
#include "train/checkpoint/safetensors.hpp"

namespace tutti::detail::checkpoint {

Description describe_tensor(std::string_view name, const Buffer& buffer) {
    if (!is_tensor_name(name)) throw_invalid("a name is 1 to 1,024 bytes of UTF-8, and not \"__metadata__\"");
    if (const char* problem = view_of(buffer).problem) throw_invalid("it {}", problem);
    if (buffer.type() > ElementType::opaque) throw_invalid("its element type is unknown");
    if (buffer.data() == nullptr && buffer.count() > 0) throw_invalid("its data is null");

    Description description;
    description.name = name;
    description.shape.assign(buffer.shape().extents().begin(), buffer.shape().extents().end());
    if (description.shape.empty()) description.shape.push_back(buffer.count());
    if (byte_count(ElementType::uint8, description.shape) != buffer.count()) {
        throw_invalid("its {} elements do not have the shape [{}]", buffer.count(), fmt::join(description.shape, ", "));
    }
    if (buffer.type() != ElementType::opaque && !is_complex(buffer.type())) {
        description.type = buffer.type();
    } else if (buffer.element_size() > 1) {
        description.shape.push_back(buffer.element_size());
    }
    byte_count(description.type, description.shape);
    return description;
}

void await_thread_streams(const std::vector<Tensor>& tensors) {
    for (const Tensor& tensor : tensors) {
        const Buffer& buffer = tensor.buffer;
        if (buffer.count() == 0 || !is_on_per_thread_stream(view_of(buffer))) continue;
        std::vector<std::byte> element(buffer.element_size());
        return device_memory::copy(buffer.slice(0, 1), element);
    }
}

std::size_t byte_count(ElementType type, const Extents& shape) {
    auto bytes = static_cast<std::int64_t>(size_of(type));
    bool overflows = false;
    // From the inside, so that the size of a row is known to fit even if there are no rows.
    for (std::size_t axis = shape.size(); axis-- > 0;) overflows |= __builtin_mul_overflow(bytes, shape[axis], &bytes);
    if (overflows) throw_invalid("[{}] is too large", fmt::join(shape, ", "));
    return static_cast<std::size_t>(bytes);
}

std::string type_and_shape_text(ElementType type, const Extents& shape) {
    return fmt::format("{} [{}]", name_of(type), fmt::join(shape, ", "));
}

}  // namespace tutti::detail::checkpoint
