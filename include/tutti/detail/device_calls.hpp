// The calls on a set that the headers of the accelerators share. A stream, a graph and a platform's number are theirs.
#pragma once

#include <tutti/detail/device.hpp>
#include <tutti/future.hpp>
#include <tutti/process_set.hpp>

#include <chrono>
#include <cstdint>
#include <memory>
#include <string_view>

namespace tutti {

struct ConnectOptions {
    bool messages = false;  ///< Also makes one communicator for all sends and receives between the set's devices.
    std::string_view name{};
    std::chrono::milliseconds timeout{};
};

namespace detail {

namespace gpu {
struct CapturedGraph;
}

TUTTI_API int select_device(const ProcessSet& set, std::uint8_t platform);
TUTTI_API Future<> hand_over(const Future<>& operation, void* stream);
TUTTI_API Future<> connect(const ProcessSet& set, std::uint8_t platform, void* stream, const ConnectOptions& options,
                           Where where);
TUTTI_API std::shared_ptr<const gpu::CapturedGraph> instantiate(const ProcessSet& set, void* graph);
TUTTI_API Future<> launch(const ProcessSet& set, const gpu::CapturedGraph& graph, std::uint8_t platform, void* stream,
                          const Options& options, Where where);
TUTTI_API std::shared_ptr<void> register_buffer(const ProcessSet& set, const View& buffer);

}  // namespace detail

}  // namespace tutti
