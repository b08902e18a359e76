#pragma once

#include <tutti/detail/tensor.hpp>

#include <ATen/core/Tensor.h>
#include <torch/version.h>

#include <optional>
#include <type_traits>

// Only a LibTorch that was built for CUDA has the first.
#if __has_include(<c10/cuda/impl/cuda_cmake_macros.h>) && __has_include(<cuda_runtime_api.h>)
#define TUTTI_TORCH_HAS_CUDA
#include <tutti/cuda.hpp>

#include <c10/cuda/CUDAStream.h>
#endif

namespace tutti::detail {

inline std::optional<ElementType> element_type_for(at::ScalarType type) noexcept {
    switch (type) {
    case at::kChar: return ElementType::int8;
    case at::kByte: return ElementType::uint8;
    case at::kShort: return ElementType::int16;
    case at::kInt: return ElementType::int32;
    case at::kLong: return ElementType::int64;
#if TORCH_VERSION_MAJOR * 100 + TORCH_VERSION_MINOR >= 203
    case at::kUInt16: return ElementType::uint16;
    case at::kUInt32: return ElementType::uint32;
    case at::kUInt64: return ElementType::uint64;
#endif
    case at::kBool: return ElementType::boolean;
    case at::kHalf: return ElementType::float16;
    case at::kBFloat16: return ElementType::bfloat16;
    case at::kFloat: return ElementType::float32;
    case at::kDouble: return ElementType::float64;
#if TORCH_VERSION_MAJOR * 100 + TORCH_VERSION_MINOR >= 201
    case at::kFloat8_e4m3fn: return ElementType::float8_e4m3fn;
    case at::kFloat8_e5m2: return ElementType::float8_e5m2;
#endif
    case at::kComplexFloat: return ElementType::complex64;
    case at::kComplexDouble: return ElementType::complex128;
    default: return std::nullopt;
    }
}

inline Buffer buffer_of(const at::Tensor& tensor) {
    if (!tensor.defined()) return refused_buffer("is undefined");
    if (tensor.layout() != at::kStrided)
        return refused_buffer("is not dense; keep the result of to_dense() and pass that");
    if (!tensor.is_cpu() && !tensor.is_cuda()) return refused_buffer("is neither on the host nor on an NVIDIA GPU");
    const std::optional<ElementType> type = element_type_for(tensor.scalar_type());
    if (!type) return refused_buffer("has an element type that tutti lacks");
    if (!tensor.is_contiguous())
        return refused_buffer("is not contiguous; keep the result of contiguous() and pass that");
    if (tensor.is_neg()) return refused_buffer("is negated lazily; keep the result of resolve_neg() and pass that");
    if (tensor.is_conj())
        return refused_buffer("is conjugated lazily; keep the result of resolve_conj() and pass that");
    View place{.data = tensor.data_ptr(), .type = *type, .on_device = tensor.is_cuda()};
    if (place.on_device) {
#ifdef TUTTI_TORCH_HAS_CUDA
        place.stream = c10::cuda::getCurrentCUDAStream(tensor.device().index()).stream();
#else
        return refused_buffer("is on a GPU, but tutti/torch.hpp was compiled without the CUDA toolkit's headers");
#endif
    }
    return tensor_buffer(place, {tensor.sizes().data(), tensor.sizes().size()});
}

/// So that `backward()` refuses a tensor that autograd had saved, as after any change in place.
inline WriteGuard version_guard(const at::Tensor& tensor) {
    c10::TensorImpl* const implementation = tensor.unsafeGetTensorImpl();
    if (!implementation->version_counter().enabled()) return {};  // it was made in inference mode
    // NOLINTNEXTLINE(bugprone-exception-escape): only a tensor without a counter throws
    const auto bump = [](void* written) noexcept { static_cast<c10::TensorImpl*>(written)->bump_version(); };
    return {.notify = bump, .tensor = implementation};
}

/// A temporary may be all that keeps its elements. As in LibTorch, those of a const tensor can be written.
template <class B>
    requires std::is_lvalue_reference_v<B>
struct BufferTraits<B, at::Tensor> {
    using Element = void;

    static TensorBuffer convert(const at::Tensor& tensor) noexcept {
        try {
            return {buffer_of(tensor), tensor.defined() ? version_guard(tensor) : WriteGuard{}};
        } catch (const std::exception&) {
            return {refused_buffer("has no plain memory of its own")};
        }
    }
};

}  // namespace tutti::detail

#undef TUTTI_TORCH_HAS_CUDA
