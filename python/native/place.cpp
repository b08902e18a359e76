#include "place.hpp"

#include <nanobind/stl/string.h>

#include <algorithm>
#include <array>
#include <cstdint>
#include <string_view>
#include <utility>
#include <vector>

#include "module.hpp"

namespace tutti::python {

namespace {

/// An instruction that has made a call. Python takes longer to find its line than a small collective takes.
struct CallSite {
    PyObject* code = nullptr;  ///< A reference, so that no other code gets its address.
    int instruction = 0;
    bool is_skipped = false;
    std::string place;
};

/// The GIL guards both.
std::vector<std::string> skipped_prefixes;
std::array<CallSite, 251> recent_sites;

const CallSite& site_of(PyFrameObject* frame) {
    nb::object code = nb::steal(reinterpret_cast<PyObject*>(PyFrame_GetCode(frame)));
    const int instruction = PyFrame_GetLasti(frame);
    CallSite& site = recent_sites[(reinterpret_cast<std::uintptr_t>(code.ptr()) + instruction) % recent_sites.size()];
    if (site.code == code.ptr() && site.instruction == instruction) return site;

    const nb::bytes encoded(code.attr("co_filename").attr("encode")("utf-8", "backslashreplace"));
    const std::string_view path = encoded.c_str();
    Py_XDECREF(std::exchange(site.code, code.release().ptr()));
    site.instruction = instruction;
    site.is_skipped = std::ranges::any_of(skipped_prefixes, [&](auto& prefix) { return path.starts_with(prefix); });
    site.place = std::string(path.substr(path.rfind('/') + 1)) + ':' + std::to_string(PyFrame_GetLineNumber(frame));
    return site;
}

void skip_files(std::string prefix) {
    skipped_prefixes.push_back(std::move(prefix));
    for (CallSite& site : recent_sites) site.instruction = -1;
}

}  // namespace

std::string calling_place() {
    PyFrameObject* frame = PyEval_GetFrame();
    if (frame == nullptr) return "Python";
    for (nb::object outer;; frame = reinterpret_cast<PyFrameObject*>(outer.ptr())) {
        const CallSite& site = site_of(frame);
        if (!site.is_skipped) return site.place;
        nb::object next = nb::steal(reinterpret_cast<PyObject*>(PyFrame_GetBack(frame)));
        if (!next.is_valid()) return site.place;
        outer = std::move(next);
    }
}

void bind_place(nb::module_& module) {
    module.def("calling_place", calling_place);
    module.def("skip_files", skip_files);
}

}  // namespace tutti::python
