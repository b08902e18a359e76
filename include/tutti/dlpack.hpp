// Makes a `DLManagedTensorVersioned` or a plain `DLTensor` a buffer, which any operation takes:
// `co_await set.allreduce(*managed)`. Only the first has flags: one that is read-only or a copy is refused as an
// output.
//
// Its first extent counts its rows. One that is not contiguous, or is neither on the host nor on an NVIDIA GPU, fails
// the operation with `Errc::invalid_argument`. For one on a GPU, the program includes tutti/cuda.hpp too.
#pragma once

#include <tutti/detail/tensor.hpp>

#ifndef DLPACK_DLPACK_H_  // frameworks ship copies of their own
#include <dlpack/dlpack.h>
#endif

#include <bit>
#include <concepts>
#include <optional>

struct CUstream_st;               // NOLINT(readability-identifier-naming): CUDA's own
struct DLManagedTensorVersioned;  // from DLPack 1.0 on; only templates look inside, so an older header will do

namespace tutti {

namespace detail {

inline std::optional<ElementType> element_type_for(DLDataType type) noexcept {
    constexpr int boolean_code = 6;  // from DLPack 0.8 on
    constexpr int e4m3fn_code = 10;  // from DLPack 1.1 on
    constexpr int e5m2_code = 12;
    if (type.lanes != 1) return std::nullopt;
    if ((type.code == kDLInt || type.code == kDLUInt) && std::has_single_bit(type.bits) && type.bits >= 8 &&
        type.bits <= 64) {
        using enum ElementType;
        constexpr std::array integers{int8, uint8, int16, uint16, int32, uint32, int64, uint64};
        return integers[2 * std::countr_zero(type.bits / 8U) + (type.code == kDLUInt ? 1 : 0)];
    }
    if (type.code == kDLFloat && type.bits == 16) return ElementType::float16;
    if (type.code == kDLFloat && type.bits == 32) return ElementType::float32;
    if (type.code == kDLFloat && type.bits == 64) return ElementType::float64;
    if (type.code == kDLBfloat && type.bits == 16) return ElementType::bfloat16;
    if (type.code == e4m3fn_code && type.bits == 8) return ElementType::float8_e4m3fn;
    if (type.code == e5m2_code && type.bits == 8) return ElementType::float8_e5m2;
    if (type.code == kDLComplex && type.bits == 64) return ElementType::complex64;
    if (type.code == kDLComplex && type.bits == 128) return ElementType::complex128;
    if (type.code == boolean_code && type.bits == 8) return ElementType::boolean;
    return std::nullopt;
}

inline bool is_contiguous(const DLTensor& tensor) noexcept {
    if (tensor.strides == nullptr || std::count(tensor.shape, tensor.shape + tensor.ndim, 0) > 0) return true;
    std::uint64_t stride = 1;
    for (int axis = tensor.ndim; axis-- > 0; stride *= static_cast<std::uint64_t>(tensor.shape[axis])) {
        if (tensor.shape[axis] != 1 && static_cast<std::uint64_t>(tensor.strides[axis]) != stride) return false;
    }
    return true;
}

}  // namespace detail

namespace cuda {

/// `tensor` as a buffer whose operations come after what `stream` holds, as for a `Span`. Without this, a tensor
/// on a GPU counts as being on the legacy default stream.
inline Buffer on_stream(const DLTensor& tensor, CUstream_st* stream) noexcept {
    using detail::refused_buffer;
    const DLDeviceType place = tensor.device.device_type;
    const bool on_device = place == kDLCUDA || place == kDLCUDAManaged;
    if (!on_device && place != kDLCPU && place != kDLCUDAHost)
        return refused_buffer("is neither on the host nor on an NVIDIA GPU");
    const std::optional<ElementType> type = detail::element_type_for(tensor.dtype);
    if (!type) return refused_buffer("has an element type that tutti lacks");
    if (tensor.ndim < 0 || (tensor.ndim > 0 && tensor.shape == nullptr)) return refused_buffer("has no shape");
    if (!detail::is_contiguous(tensor)) return refused_buffer("is not contiguous");
    void* const data = tensor.data != nullptr ? static_cast<std::byte*>(tensor.data) + tensor.byte_offset : nullptr;
    return detail::tensor_buffer(
        {.data = data, .type = *type, .on_device = on_device, .stream = on_device ? stream : nullptr},
        {tensor.shape, static_cast<std::size_t>(tensor.ndim)});
}

/// The same for a tensor with flags. It gives what converts to a `Buffer`, or to a `ConstBuffer`.
template <std::same_as<DLManagedTensorVersioned> Managed>
detail::TensorBuffer on_stream(const Managed& managed, CUstream_st* stream) noexcept {
    constexpr std::uint64_t read_only_flag = 1;
    constexpr std::uint64_t is_copied_flag = 2;
    // Another major version may have another layout.
    if (managed.version.major != 1) return {detail::refused_buffer("has another major version of DLPack than 1")};
    detail::WriteGuard guard;
    if ((managed.flags & is_copied_flag) != 0)
        guard.refusal = "is a copy, so the result would not reach the original; export it without copying";
    if ((managed.flags & read_only_flag) != 0) guard.refusal = "is read-only; give the result a buffer of its own";
    return {on_stream(managed.dl_tensor, stream), guard};
}

}  // namespace cuda

template <class B>
struct detail::BufferTraits<B, DLTensor> {
    using Element = void;

    static TensorBuffer convert(const DLTensor& tensor) noexcept { return {cuda::on_stream(tensor, nullptr)}; }
};

template <class B>
struct detail::BufferTraits<B, DLManagedTensorVersioned> {
    using Element = void;

    static TensorBuffer convert(const std::remove_reference_t<B>& managed) noexcept {
        return cuda::on_stream(managed, nullptr);
    }
};

}  // namespace tutti
