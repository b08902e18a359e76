#pragma once

#include <memory>

#include "transport/transport.hpp"

namespace tutti::detail {

/// Frames from a rank to itself, through a ring buffer in its own memory. It has no descriptor, and needs none.
std::unique_ptr<Transport> make_loopback_transport();

}  // namespace tutti::detail
