#include "array.hpp"

#include "waiting.hpp"

#include <tutti/dlpack.hpp>

#include <bit>
#include <optional>
#include <string_view>
#include <utility>

#ifndef DLPACK_MAJOR_VERSION  // a header from before DLPack 1.0, as Debian 12 has
struct DLManagedTensorVersioned {
    struct {
        std::uint32_t major;
        std::uint32_t minor;
    } version;
    void* manager_ctx;
    void (*deleter)(DLManagedTensorVersioned*);
    std::uint64_t flags;
    DLTensor dl_tensor;
};
#endif

namespace tutti::python {

namespace {

Array refused(const char* problem) { return {.buffer = detail::refused_buffer(problem)}; }

/// `format` is that of Python's module `struct`.
std::optional<ElementType> element_type_in(std::string_view format, Py_ssize_t bytes) {
    if (format.find_first_of(std::endian::native == std::endian::little ? "@=<" : "@=>!") == 0) format.remove_prefix(1);
    if (format == "?") return ElementType::boolean;
    const auto is_among = [&](std::string_view codes) {
        return format.size() == 1 && codes.find(format) != codes.npos;
    };
    const auto sized = [&](std::uint8_t code) {
        return detail::element_type_for({.code = code, .bits = static_cast<std::uint8_t>(8 * bytes), .lanes = 1});
    };
    if (is_among("bhilqn")) return sized(kDLInt);
    if (is_among("cBHILQN")) return sized(kDLUInt);
    if (is_among("efd")) return sized(kDLFloat);
    if (format == "Zf" || format == "Zd") return sized(kDLComplex);
    return std::nullopt;
}

Array from_buffer(nb::object memory_view) {
    const Py_buffer& memory = *PyMemoryView_GET_BUFFER(memory_view.ptr());
    const std::string_view format = memory.format;
    const std::optional<ElementType> type = element_type_in(format, memory.itemsize);
    if (format == "O") return refused("holds Python objects; send it as a value, or convert it to numbers");
    if (!type)
        return refused("does not hold plain numbers in this machine's byte order; convert it, or view it as bytes");
    if (PyBuffer_IsContiguous(&memory, 'C') == 0) return refused("is not contiguous");
    const std::span<const std::int64_t> extents(memory.shape, static_cast<std::size_t>(memory.ndim));
    return {.owner = std::move(memory_view),
            .buffer = detail::tensor_buffer({.data = memory.buf, .type = *type}, extents),
            .guard = {memory.readonly != 0 ? "is read-only; give the result an array of its own" : nullptr},
            .extents = extents};
}

/// The capsule stays unused in DLPack's sense, so that it frees its tensor itself.
Array from_capsule(nb::object capsule) {
    const auto content = [&](const char* name) {
        return PyCapsule_IsValid(capsule.ptr(), name) != 0 ? PyCapsule_GetPointer(capsule.ptr(), name) : nullptr;
    };
    const DLTensor* tensor = nullptr;
    detail::WriteGuard guard;
    if (const auto* const managed = static_cast<const DLManagedTensorVersioned*>(content("dltensor_versioned"))) {
        const detail::TensorBuffer converted = cuda::on_stream(*managed, nullptr);
        const detail::View view = converted;
        if (view.problem != nullptr) return refused(view.problem);
        if (view.guard != nullptr) guard = *view.guard;
        tensor = &managed->dl_tensor;
    } else if (const auto* const plain = static_cast<const DLManagedTensor*>(content("dltensor"))) {
        tensor = &plain->dl_tensor;
    } else {
        return refused("is a capsule of another kind than DLPack's, or one that was used already");
    }
    const Buffer buffer = cuda::on_stream(*tensor, nullptr);
    if (buffer.on_device()) return refused("is on a GPU; in Python, tutti takes arrays on the CPU");
    return {std::move(capsule), buffer, guard, {tensor->shape, static_cast<std::size_t>(tensor->ndim)}};
}

nb::object export_capsule(nb::handle tensor) {
    try {
        return tensor.attr("__dlpack__")(nb::arg("max_version") = nb::make_tuple(1, 0));
    } catch (const nb::python_error& error) {
        if (!error.matches(PyExc_TypeError)) throw;
    }
    return tensor.attr("__dlpack__")();  // from before DLPack 1.0
}

Array import_array(nb::handle object, const char* name) {
    if (PyObject_CheckBuffer(object.ptr()) != 0) {
        if (PyObject* const memory = PyMemoryView_FromObject(object.ptr())) return from_buffer(nb::steal(memory));
        if (!nb::hasattr(object.type(), "__dlpack__")) throw nb::python_error();
        PyErr_Clear();  // DLPack has more element types
    }
    if (PyCapsule_CheckExact(object.ptr())) return from_capsule(nb::borrow(object));
    if (nb::hasattr(object, "is_neg") && object.attr("is_neg")().is(Py_True))  // torch would export it without its sign
        return refused("is a negated view; call resolve_neg()");
    if (nb::hasattr(object, "__dlpack__")) return from_capsule(export_capsule(object));
    nb::raise_type_error("%s must be an array, which has the buffer protocol or __dlpack__, but is a '%s'", name,
                         Py_TYPE(object.ptr())->tp_name);
}

bool is_aligned(const Buffer& buffer) noexcept {
    const bool is_complex = buffer.type() == ElementType::complex64 || buffer.type() == ElementType::complex128;
    const std::size_t alignment = buffer.element_size() / (is_complex ? 2 : 1);
    return buffer.count() == 0 || (reinterpret_cast<std::uintptr_t>(buffer.data()) & (alignment - 1)) == 0;
}

}  // namespace

detail::View Array::view() const noexcept {
    detail::View view = detail::view_of(buffer);
    if (guard.refusal != nullptr) view.guard = &guard;
    return view;
}

Array array_of(nb::handle object, const char* name) {
    if (object.is_none()) return {};
    if (object.type().is(nb::type<Array>())) return *nb::inst_ptr<Array>(object);
    Array array;
    sleep_if_python_ends_thread([&] { array = import_array(object, name); });
    if (!is_aligned(array.buffer)) return refused("is not aligned for its element type");
    return array;
}

void bind_array(nb::module_& module) {
    nb::enum_<ElementType> types(module, "ElementType");
    for (auto type = ElementType{}; type < ElementType::opaque; type = ElementType(static_cast<int>(type) + 1))
        types.value(name_of(type).data(), type);

    nb::class_<Array>(module, "Array")
        .def("__init__",
             [](Array* array, nb::object owner, std::uintptr_t address, std::size_t count, ElementType type) {
                 // NOLINTNEXTLINE(performance-no-int-to-ptr): Python has no pointers
                 new (array) Array{std::move(owner), Buffer(reinterpret_cast<void*>(address), count, type)};
             });
}

}  // namespace tutti::python
