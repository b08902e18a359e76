#include "module.hpp"

#include <nanobind/stl/string_view.h>
#include <nanobind/stl/vector.h>
#include <tutti/error.hpp>
#include <tutti/message.hpp>
#include <tutti/options.hpp>
#include <tutti/version.hpp>

#include <exception>
#include <string>

#include "waiting.hpp"

namespace tutti::python {

namespace {

void raise_in_python(const std::exception_ptr& thrown) {
    try {
        std::rethrow_exception(thrown);
    } catch (const Error& error) {
        const nb::object make = nb::module_::import_("tutti._errors").attr("error_for");
        const nb::object raised = make(name_of(error.code()), nb::bytes(error.what()), error.ranks());
        PyErr_SetObject(raised.type().ptr(), raised.ptr());
    }
}

}  // namespace

std::chrono::milliseconds duration_of(double seconds, const char* name) {
    const std::chrono::duration<double> duration(seconds);
    if (duration > forever / 2) return forever;
    if (seconds > 0) return std::chrono::ceil<std::chrono::milliseconds>(duration);
    throw Error(Errc::invalid_argument, std::string(name) + " must be a number of seconds above zero");
}

}  // namespace tutti::python

NB_MODULE(_native, module) {
    using namespace tutti::python;
    nb::set_leak_warnings(false);  // daemon threads and torch keep objects past the interpreter's end
    nb::register_exception_translator([](const std::exception_ptr& error, void* /*payload*/) {
        sleep_if_python_ends_thread([&] { raise_in_python(error); });
    });
    module.attr("version") = tutti::version();
    module.attr("any_rank") = tutti::any_rank;
    bind_array(module);
    bind_place(module);
    bind_operation(module);
    bind_process_set(module);
    bind_runtime(module);
}
