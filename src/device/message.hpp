#pragma once

#include "device/device_operation.hpp"

namespace tutti::detail::gpu {

/// One end of a send and its receive.
struct MessageEnd {
    std::byte* data;
    std::size_t bytes;
    int tag;
};

Coroutine run_message(DeviceOperation& operation, MessageEnd end);

}  // namespace tutti::detail::gpu
