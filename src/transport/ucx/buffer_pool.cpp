#include "transport/ucx/buffer_pool.hpp"

#include <unistd.h>

#include <new>

namespace tutti::detail::ucx {

// Whole pages, because a device's driver may keep registered pages from a forked child.
Buffer::Buffer(ucp_context_h context, std::size_t size)
    : context_(context), memory_(static_cast<std::byte*>(std::aligned_alloc(getpagesize(), size)), std::free) {
    if (!memory_) throw std::bad_alloc();
    ucp_mem_map_params_t parameters{};
    parameters.field_mask = UCP_MEM_MAP_PARAM_FIELD_ADDRESS | UCP_MEM_MAP_PARAM_FIELD_LENGTH;
    parameters.address = data();
    parameters.length = size;
    check(library().mem_map(context, &parameters, &registration_), "register memory with UCX (see `ulimit -l`)");
}

// NOLINTNEXTLINE(bugprone-exception-escape): the constructor has loaded the library
Buffer::~Buffer() { library().mem_unmap(context_, registration_); }

void Buffer::describe(ucp_request_param_t& parameters) const {
    parameters.op_attr_mask |= UCP_OP_ATTR_FIELD_MEMH;
    parameters.memh = registration_;
}

Buffer& BufferPool::take() {
    if (idle_.empty()) {
        idle_.reserve(buffers_.size() + 1);
        return buffers_.emplace_back(context_, buffer_size_);
    }
    Buffer* buffer = idle_.back();
    idle_.pop_back();
    return *buffer;
}

}  // namespace tutti::detail::ucx
