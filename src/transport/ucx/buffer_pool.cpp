#include "transport/ucx/buffer_pool.hpp"

#include <tutti/error.hpp>

#include <unistd.h>

#include <new>

namespace tutti::detail::ucx {

// NOLINTNEXTLINE(bugprone-exception-escape): a context means that the library is loaded
Registration::Registration(ucp_context_h context, std::span<const std::byte> bytes) noexcept {
    ucp_mem_map_params_t parameters{};
    parameters.field_mask = UCP_MEM_MAP_PARAM_FIELD_ADDRESS | UCP_MEM_MAP_PARAM_FIELD_LENGTH;
    parameters.address = const_cast<std::byte*>(bytes.data());
    parameters.length = bytes.size();
    ucp_mem_h handle = nullptr;
    const Muted muted;
    if (library().mem_map(context, &parameters, &handle) == UCS_OK) handle_ = {handle, Unmap{context}};
}

// NOLINTNEXTLINE(bugprone-exception-escape): as above
void Registration::Unmap::operator()(ucp_mem_h handle) const noexcept { library().mem_unmap(context, handle); }

void Registration::describe(ucp_request_param_t& parameters) const noexcept {
    parameters.op_attr_mask |= UCP_OP_ATTR_FIELD_MEMH;
    parameters.memh = handle_.get();
}

std::string Registration::remote_key() const {
    void* packed = nullptr;
    std::size_t size = 0;
    if (library().rkey_pack(handle_.get_deleter().context, handle_.get(), &packed, &size) != UCS_OK) return {};
    const std::unique_ptr<void, decltype(&ucp_rkey_buffer_release)> owned(packed, library().rkey_buffer_release);
    return {static_cast<const char*>(packed), size};
}

// Whole pages, because a device's driver may keep registered pages from a forked child.
Buffer::Buffer(ucp_context_h context, std::size_t size)
    : memory_(static_cast<std::byte*>(std::aligned_alloc(getpagesize(), size)), std::free), size_(size) {
    if (!memory_) throw std::bad_alloc();
    registration_ = Registration(context, {data(), size});
    if (!registration_) throw Error(Errc::system, "cannot register memory with UCX: see `ulimit -l`");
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
