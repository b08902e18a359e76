#pragma once

#include "transport/ucx/library.hpp"

#include <cstddef>
#include <cstdlib>
#include <deque>
#include <memory>
#include <span>
#include <string>
#include <vector>

namespace tutti::detail::ucx {

/// Memory that the network devices may use, for as long as this lives. Its pages are pinned.
class Registration {
public:
    Registration() = default;

    /// It is false if the devices refuse, as they do read-only memory, or more than `ulimit -l`. Nothing is logged.
    Registration(ucp_context_h context, std::span<const std::byte> bytes) noexcept;

    explicit operator bool() const noexcept { return handle_ != nullptr; }

    /// Tells UCX that a transfer uses this memory, so that it does not register it again.
    void describe(ucp_request_param_t& parameters) const noexcept;

    /// What a peer needs to read the memory. Empty if UCX cannot say.
    std::string remote_key() const;

private:
    struct Unmap {
        void operator()(ucp_mem_h handle) const noexcept;

        ucp_context_h context;
    };

    std::unique_ptr<ucp_mem, Unmap> handle_{nullptr, {nullptr}};
};

/// Memory of tutti's own, registered with the network devices.
class Buffer {
public:
    /// Throws `Errc::system` if the devices refuse it.
    Buffer(ucp_context_h context, std::size_t size);

    std::byte* data() const noexcept { return memory_.get(); }
    std::size_t size() const noexcept { return size_; }
    const Registration& registration() const noexcept { return registration_; }

private:
    std::unique_ptr<std::byte, decltype(&std::free)> memory_;
    std::size_t size_;
    Registration registration_;
};

/// Buffers of one size, made when first needed and then used again. All of them last as long as the pool.
class BufferPool {
public:
    BufferPool(ucp_context_h context, std::size_t buffer_size) : context_(context), buffer_size_(buffer_size) {}

    std::size_t buffer_size() const { return buffer_size_; }
    Buffer& take();
    void give_back(Buffer& buffer) noexcept { idle_.push_back(&buffer); }

private:
    ucp_context_h context_;
    std::size_t buffer_size_;
    std::deque<Buffer> buffers_;
    std::vector<Buffer*> idle_;  // has capacity for every buffer
};

}  // namespace tutti::detail::ucx
