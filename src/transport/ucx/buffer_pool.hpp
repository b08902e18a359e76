#pragma once

#include "transport/ucx/library.hpp"

#include <cstddef>
#include <cstdlib>
#include <deque>
#include <memory>
#include <vector>

namespace tutti::detail::ucx {

/// Room for one payload, registered with the network devices.
class Buffer {
public:
    Buffer(ucp_context_h context, std::size_t size);
    Buffer(const Buffer&) = delete;
    Buffer& operator=(const Buffer&) = delete;
    ~Buffer();

    std::byte* data() const { return memory_.get(); }

    /// Tells UCX that a transfer uses this buffer, so that it does not register the memory again.
    void describe(ucp_request_param_t& parameters) const;

private:
    ucp_context_h context_;
    std::unique_ptr<std::byte, decltype(&std::free)> memory_;
    ucp_mem_h registration_ = nullptr;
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
