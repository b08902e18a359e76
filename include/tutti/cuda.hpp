// Buffers in the memory of an NVIDIA GPU. This header needs no CUDA toolkit.
//
// A program that includes it says that its ranks may pass such buffers: see `Config::gpu`.
#pragma once

#include <tutti/detail/device_calls.hpp>

#include <concepts>
#include <cstddef>
#include <memory>
#include <type_traits>

struct CUstream_st;  // NOLINT(readability-identifier-naming): CUDA's own
struct CUgraph_st;   // NOLINT(readability-identifier-naming)

namespace tutti {

namespace detail {

inline constexpr std::uint8_t cuda_number = 0;  // as a `View::platform`

#ifndef TUTTI_BUILDS_LIBRARY  // which announces nothing of its own
inline const bool cuda_use_is_announced = announce_gpu_use(cuda_number);
#endif

/// What `stream` means to the code that includes this header.
inline void* plain_stream(CUstream_st* stream) noexcept {
#ifdef CUDA_API_PER_THREAD_DEFAULT_STREAM
    if (stream == nullptr) return reinterpret_cast<void*>(0x2);  // cudaStreamPerThread
#endif
    return stream;
}

}  // namespace detail

namespace cuda {

/// `cudaStream_t`.
using Stream = CUstream_st*;

/// A view of elements in device memory, which any operation takes as a buffer. With `T` void, the element type is a
/// run-time value.
///
/// On the GPU, the operation begins after the work that is queued on `stream` at the time of the call. It queues
/// nothing on that stream: later work sees the result once the future has finished, or after `hand_over`.
template <class T>
    requires std::is_void_v<T> || Element<T>
class Span {
public:
    Span() = default;

    Span(T* data, std::size_t size, Stream stream = nullptr) noexcept
        requires Element<T>
        : data_(data), size_(size), stream_(stream), type_(element_type_of<T>) {}

    Span(T* data, std::size_t size, ElementType type, Stream stream = nullptr) noexcept
        requires std::is_void_v<T>
        : data_(data), size_(size), stream_(stream), type_(type) {}

    operator Span<const T>() const noexcept
        requires(Element<T> && !std::is_const_v<T>)
    {
        return {data_, size_, stream_};
    }

    T* data() const noexcept { return data_; }
    std::size_t size() const noexcept { return size_; }
    Stream stream() const noexcept { return stream_; }
    ElementType type() const noexcept { return type_; }

    /// `count` elements from `offset` on, which must all lie within this span.
    Span subspan(std::size_t offset, std::size_t count) const noexcept
        requires Element<T>
    {
        return {data_ + offset, count, stream_};
    }

private:
    T* data_ = nullptr;
    std::size_t size_ = 0;
    Stream stream_ = nullptr;
    ElementType type_ = [] {
        if constexpr (Element<T>) return element_type_of<T>;
        return ElementType::opaque;
    }();
};

}  // namespace cuda

template <class B, class T>
struct detail::BufferTraits<B, cuda::Span<T>> {
    using Element = T;

    static View view(const cuda::Span<T>& span) noexcept {
        std::size_t element_size = size_of(span.type());
        if constexpr (!std::is_void_v<T>) element_size = sizeof(T);
        return {span.data(), span.size(), element_size, span.type(),
                true,        cuda_number, nullptr,      plain_stream(span.stream())};
    }
};

namespace cuda {

/// Chooses this rank's GPU, makes it the calling thread's current device, and returns its index. Call it before
/// allocating. Among the devices that `CUDA_VISIBLE_DEVICES` leaves, a host's first rank gets the first, and so on; if
/// only one is visible, it is that one. A rank that never calls this has the GPU of its first device buffer.
///
/// It takes no communication. If there is no GPU for this rank it throws `Error`, and fails `set` on all members.
inline int select_device(const ProcessSet& set) { return detail::select_device(set, detail::cuda_number); }

/// A collective that makes the set's communicators now, with their device memory, and not at their first use.
inline Future<> connect(const ProcessSet& set, const ConnectOptions& options = {},
                        Where where = std::source_location::current()) {
    return detail::connect(set, detail::cuda_number, nullptr, options, where);
}

/// Makes `stream` wait for `operation`, so that the host need not. Once the returned future has finished, work that is
/// queued on `stream` runs after the operation. The future finishes as soon as NCCL has launched the operation, which a
/// warm call has done already. If the operation goes through host memory, the future finishes only with it.
///
/// `operation` must still be awaited: only that tells whether the result is good, and frees the buffers.
inline Future<> hand_over(const Future<>& operation, Stream stream) {
    return detail::hand_over(operation, detail::plain_stream(stream));
}

/// A captured graph that holds collectives of one set, ready to be launched under that set's checks and deadline.
class Graph {
public:
    /// `graph` is a `cudaGraph_t`, which may be destroyed afterwards. Throws `Error`.
    Graph(const ProcessSet& set, CUgraph_st* graph) : set_(set), graph_(detail::instantiate(set, graph)) {}

    /// A collective, for which all members must have captured the same calls. It begins after the work that `stream`
    /// holds, and is awaited or handed over like any operation on device buffers.
    Future<> launch(Stream stream, const Options& options = {}, Where where = std::source_location::current()) const {
        return detail::launch(set_, *graph_, detail::cuda_number, detail::plain_stream(stream), options, where);
    }

private:
    ProcessSet set_;
    std::shared_ptr<const detail::gpu::CapturedGraph> graph_;
};

/// Registers device memory with a connected set's communicators, so that NCCL may move it without copies of its own.
/// Destroy it after the last operation on the memory, and before freeing that. It takes no communication.
class Registration {
public:
    /// Throws `Error`.
    Registration(const ProcessSet& set, ConstBuffer buffer)
        : held_(detail::register_buffer(set, detail::view_of(buffer))) {}

private:
    std::shared_ptr<void> held_;
};

// For code that links no CUDA of its own. tutti/detail/device.hpp describes them.
using detail::device_memory::Array;
using detail::device_memory::clear;
using detail::device_memory::copy;

}  // namespace cuda

}  // namespace tutti
