#include "operation.hpp"

#include <nanobind/ndarray.h>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/vector.h>
#include <tutti/when_any.hpp>

#include <algorithm>
#include <limits>
#include <mutex>
#include <utility>

#include "argument.hpp"
#include "waiting.hpp"

namespace tutti::python {

namespace {

using Clock = std::chrono::steady_clock;
using Seconds = std::chrono::duration<double>;

bool is_raising_later = false;

/// A destructor cannot raise, so Python raises `error` at its next instruction.
void raise_later(nb::python_error& error) {
    const auto raise = [](void* argument) {
        is_raising_later = false;
        const nb::object exception = nb::steal(static_cast<PyObject*>(argument));
        PyErr_SetObject(exception.type().ptr(), exception.ptr());
        return -1;
    };
    is_raising_later = Py_AddPendingCall(raise, error.value().inc_ref().ptr()) == 0;
}

const Inbox& inbox_of(const Operation& operation) {
    if (!operation.inbox || !operation.ready()) throw nb::value_error("the operation has received nothing");
    return *operation.inbox;
}

}  // namespace

void* Inbox::make_room(std::span<const std::size_t> rows, std::size_t size) {
    counts.assign(rows.begin(), rows.end());
    bytes.resize(size);
    return bytes.data();
}

Operation::Operation() noexcept : older_(std::exchange(newest, this)) {
    if (older_ != nullptr) older_->newer_ = this;
}

Operation::~Operation() {
    (newer_ != nullptr ? newer_->older_ : newest) = older_;
    if (older_ != nullptr) older_->newer_ = newer_;
    const bool was_seen_unfinished = is_seen_unfinished_;
    if (!ready()) end_dropped();
    if (is_receive && was_seen_unfinished) warn_if_message_is_lost();
}

void Operation::end_dropped() {
    if (is_given_up_ || is_raising_later || PyErr_Occurred() != nullptr) abort();
    const nb::error_scope propagating;
    try {
        const bool has_program_ended = PyEval_GetFrame() == nullptr;
        if (is_seen_unfinished_ || !has_deadline || has_program_ended) cancel();
        wait(std::numeric_limits<double>::infinity());
    } catch (nb::python_error& error) {
        raise_later(error);
        abort();
        const WithoutGil released;
        operation() = {};
    }
}

void Operation::warn_if_message_is_lost() {
    if (!operation().valid()) return;
    const nb::error_scope propagating;
    take_outcome();
    if (error_) return;
    const char* const text = "tutti: a receive was dropped as unfinished, but had taken a message; keep its future";
    if (PyErr_WarnEx(PyExc_RuntimeWarning, text, 1) != 0) PyErr_WriteUnraisable(nullptr);
}

int Operation::end_all(double seconds, const std::optional<nb::list>& sets) {
    const auto is_chosen = [&](const Operation& operation) {
        const auto is_its_set = [&](nb::handle set) { return set.is(operation.process_set); };
        return !sets || std::any_of(sets->begin(), sets->end(), is_its_set);
    };
    std::vector<nb::object> unfinished;
    for (Operation* next = newest; next != nullptr; next = next->older_) {
        if (!next->ready() && is_chosen(*next) && !next->cancel()) unfinished.push_back(nb::find(next));
    }
    const auto end = Clock::now() + Seconds(seconds);
    int aborted = 0;
    for (const nb::object& object : unfinished) {
        auto& operation = nb::cast<Operation&>(object);
        if (operation.wait(Seconds(end - Clock::now()).count())) continue;
        operation.abort();
        ++aborted;
    }
    return aborted;
}

Future<>& Operation::operation() {
    auto* const of_set = std::get_if<Future<ProcessSet>>(&future);
    return of_set != nullptr ? detail::Access::operation_of(*of_set) : *std::get_if<Future<>>(&future);
}

const Future<>& Operation::operation() const { return const_cast<Operation*>(this)->operation(); }

bool Operation::ready() const { return operation().ready(); }

bool Operation::wait(double seconds) {
    is_seen_unfinished_ = false;
    if (ready()) return true;
    const Clock::time_point start = Clock::now();
    for (Seconds left(seconds); left.count() > 0; left = Seconds(seconds) - (Clock::now() - start)) {
        {
            const WithoutGil released;
            const std::shared_lock waiting(waiters_);
            if (!operation().valid() || operation().wait_for(std::min<Seconds>(left, signal_period))) return true;
        }
        const bool was_given_up = std::exchange(is_given_up_, true);
        handle_signals();
        is_given_up_ = was_given_up;
    }
    is_seen_unfinished_ = true;
    return false;
}

bool Operation::finish(double seconds) {
    if (!wait(seconds)) {
        is_given_up_ = true;
        return false;
    }
    if (operation().valid()) take_outcome();
    if (error_) throw Error(*error_);
    return true;
}

void Operation::take_outcome() {
    try {
        const std::scoped_lock alone(waiters_);
        if (auto* const making_set = std::get_if<Future<ProcessSet>>(&future)) {
            set = making_set->get();
        } else {
            operation().get();
        }
    } catch (const Error& error) {
        error_ = error;
    }
    std::exchange(owners, {});
    process_set.reset();
}

bool Operation::cancel() { return operation().cancel(); }

void Operation::abort() { operation().abort(); }

void Operation::when_finished(nb::callable callback) {
    if (ready()) return sleep_if_python_ends_thread(callback);
    // Both references are dropped under the GIL, or never.
    const nb::handle held = nb::make_tuple(nb::find(this), callback).release();
    when_any(operation()).then([held](Future<std::size_t> /*first*/) {
        with_gil([&] {
            const nb::object self_and_callback = nb::steal(held);
            try {
                self_and_callback[1]();
            } catch (nb::python_error& error) {
                error.discard_as_unraisable("a callback of a tutti future");
            }
        });
    });
}

void bind_operation(nb::module_& module) {
    using Bytes = nb::ndarray<nb::numpy, std::uint8_t, nb::ndim<1>>;
    nb::class_<Operation>(module, "Operation")
        .def_static("end_all", &Operation::end_all)
        .def("ready", &Operation::ready)
        .def("wait", [](Operation& self, Any seconds) { return self.wait(argument<double>(seconds, "timeout")); })
        .def("finish", [](Operation& self, Any seconds) { return self.finish(argument<double>(seconds, "timeout")); })
        .def("cancel", &Operation::cancel)
        .def("abort", &Operation::abort)
        .def("when_finished", &Operation::when_finished)
        .def("set", [](const Operation& self) { return self.set; })
        .def("sender", [](const Operation& self) { return inbox_of(self).received.from; })
        .def("count", [](const Operation& self) { return inbox_of(self).received.count; })
        .def("counts", [](const Operation& self) { return inbox_of(self).counts; })
        .def("element_type", [](const Operation& self) { return inbox_of(self).type; })
        .def("row_shape", [](const Operation& self) { return inbox_of(self).row_extents; })
        .def("bytes", [](const Operation& self) {
            const std::vector<std::byte>& bytes = inbox_of(self).bytes;
            return Bytes(const_cast<std::byte*>(bytes.data()), {bytes.size()}, nb::find(&self));
        });
}

}  // namespace tutti::python
