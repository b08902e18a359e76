// What the files of the module `tutti._native` share. python/tutti/_native.pyi describes what they export.
#pragma once

#include <nanobind/nanobind.h>

#include <chrono>

namespace tutti::python {

namespace nb = nanobind;

/// Infinity gives `forever`. Throws `Errc::invalid_argument` unless `seconds` is above zero.
std::chrono::milliseconds duration_of(double seconds, const char* name);

void bind_array(nb::module_& module);
void bind_operation(nb::module_& module);
void bind_place(nb::module_& module);
void bind_process_set(nb::module_& module);
void bind_runtime(nb::module_& module);

}  // namespace tutti::python
