#pragma once

#include <tutti/buffer.hpp>

#include <memory>

namespace tutti::train::detail {

struct Storage {
    Buffer buffer;
    std::shared_ptr<void> memory;
};

/// `count` elements of `type` where `like` is: on its device and its stream, or else in mapped host memory.
Storage allocate_beside(const Buffer& like, ElementType type, std::size_t count);

}  // namespace tutti::train::detail
