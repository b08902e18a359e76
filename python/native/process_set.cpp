#include <nanobind/stl/optional.h>
#include <nanobind/stl/string_view.h>
#include <nanobind/stl/vector.h>
#include <tutti/detail/call_checks.hpp>
#include <tutti/process_set.hpp>

#include <forward_list>
#include <string>
#include <utility>

#include "argument.hpp"
#include "array.hpp"
#include "operation.hpp"
#include "place.hpp"

namespace tutti::python {

namespace {

using detail::Call;
using detail::Kind;
using detail::View;
using Rows = std::optional<std::vector<std::int64_t>>;

/// The calls that `start` takes.
constexpr auto kinds = std::to_array<std::pair<const char*, Kind>>({
    {"barrier", Kind::barrier},
    {"broadcast", Kind::broadcast},
    {"allreduce", Kind::allreduce},
    {"reduce", Kind::reduce},
    {"reduce_scatter", Kind::reduce_scatter},
    {"allgather", Kind::allgather},
    {"gather", Kind::gather},
    {"scatter", Kind::scatter},
    {"alltoall", Kind::alltoall},
    {"scan", Kind::scan},
    {"exclusive_scan", Kind::exclusive_scan},
    {"send", Kind::send},
    {"send_value", Kind::send_value},
    {"receive", Kind::receive},
    {"receive_up_to", Kind::receive_up_to},
    {"receive_value", Kind::receive_value},
    {"allgather_ragged", Kind::allgather_ragged},
    {"allgather_ragged_into", Kind::allgather_ragged_into},
    {"alltoall_ragged", Kind::alltoall_ragged},
    {"alltoall_ragged_into", Kind::alltoall_ragged_into},
    {"gather_ragged", Kind::gather_ragged},
    {"gather_ragged_into", Kind::gather_ragged_into},
    {"scatter_ragged", Kind::scatter_ragged},
    {"scatter_ragged_into", Kind::scatter_ragged_into},
    {"reduce_scatter_ragged", Kind::reduce_scatter_ragged},
    {"allreduce_grouped", Kind::allreduce_grouped},
    {"allgather_grouped", Kind::allgather_grouped},
    {"reduce_scatter_grouped", Kind::reduce_scatter_grouped},
    {"broadcast_value", Kind::broadcast_value},
    {"allgather_value", Kind::allgather_value},
    {"all", Kind::all},
    {"any", Kind::any},
});

constexpr bool is_among(Kind kind, auto... others) noexcept { return ((kind == others) || ...); }

Options options_of(Any name, Any timeout) {
    return {argument<std::string_view>(name, "name"),
            timeout ? duration_of(argument<double>(timeout, "timeout"), "timeout") : std::chrono::milliseconds()};
}

Rows rows_of(Any rows, const char* name) { return rows ? argument<std::vector<std::int64_t>>(rows, name) : Rows(); }

SetOptions set_options_of(const nb::kwargs& keywords) {
    SetOptions options;
    options.lanes = take_keyword<int>(keywords, "lanes").value_or(0);
    options.hierarchical = take_keyword<bool>(keywords, "hierarchical");
    options.reproducible = take_keyword<bool>(keywords, "reproducible");
    options.rounds_on_each_host = take_keyword<bool>(keywords, "rounds_on_each_host");
    if (!keywords.empty()) nb::raise_type_error("a set has no option %s", nb::repr(keywords.keys()[0]).c_str());
    return options;
}

/// Turns Python's arguments into a `Call`, and keeps what that points to.
class CallBuilder {
public:
    CallBuilder(const ProcessSet& set, Kind kind, const Options& options, Operation& operation)
        : call(kind, options, place), set_(set), operation_(operation) {}

    void set_op(std::string_view name) {
        for (call.op = Op::sum; name_of(call.op) != name; call.op = Op(static_cast<int>(call.op) + 1)) {
            if (call.op != Op::adasum) continue;
            refuse("passed op '" + std::string(name) +
                   "', but the ops are sum, average, product, min, max, bit_and, bit_or, bit_xor and adasum");
        }
    }

    void set_arrays(nb::handle input, nb::handle output) {
        using enum Kind;
        if (is_among(call.kind, allreduce_grouped, allgather_grouped, reduce_scatter_grouped)) {
            more().inputs = view_each(input, inputs_);
            more().outputs = output.is(input) ? more().inputs : view_each(output, outputs_);
            return;
        }
        if (input.is_none() && !is_among(call.kind, barrier, scatter, scatter_ragged_into, broadcast_value, receive,
                                         receive_up_to, receive_value))
            refuse("passed None in place of its data");
        if (output.is_none() && is_among(call.kind, receive, receive_up_to))
            refuse("passed None in place of its output");
        if (call.kind == alltoall && is_list(input) != is_list(output))
            refuse("passed one list and one array, but must pass two of the same");
        if (is_list(input) && is_among(call.kind, scatter, alltoall, reduce_scatter)) {
            more().input_parts = view_each(input, inputs_);
            if (!inputs_.empty()) call.input = inputs_.front();
        } else {
            call.input = keep(input_ = array_of(input, "data"));
        }
        if (is_list(output) && is_among(call.kind, allgather, gather, alltoall)) {
            more().output_parts = view_each(output, outputs_);
            if (!outputs_.empty()) call.output = outputs_.front();
        } else {
            call.output = output.is(input) ? call.input : keep(output_ = array_of(output, "out"));
        }
        // A stack of vectors has a shape, which the vectors lack.
        if (is_among(call.kind, allgather, gather) && !is_list(output) && call.input.shape == nullptr)
            call.output.shape = nullptr;
        if (call.kind == scatter && !is_list(input) && call.output.shape == nullptr) call.input.shape = nullptr;
    }

    void set_quantization(int bits, nb::handle residual) {
        more().bits = bits;
        if (residual.is_none()) return;
        residual_ = keep(listed_.emplace_front(array_of(residual, "residual")));
        more().residual = &residual_;
    }

    void set_rows(const Rows& splits, const Rows& counts) {
        if (splits) more().splits = splits_ = sizes_of(*splits);
        if (counts) more().counts = counts_ = sizes_of(*counts);
    }

    /// Gives the call a place for what it receives outside the caller's arrays.
    void set_receiver() {
        using enum Kind;
        if (is_among(call.kind, send_value, receive_value, broadcast_value, allgather_value)) {
            more().value_type = "pickle";
            call.input.type = ElementType::opaque;
            if (call.kind != send_value) more().sink = &inbox();
        } else if (is_among(call.kind, allgather_ragged, alltoall_ragged, gather_ragged, scatter_ragged)) {
            using enum ElementType;
            if (const auto type = call.input.type; type == bfloat16 || type == float8_e4m3fn || type == float8_e5m2)
                refuse("passed elements that NumPy has no type for, so it must pass an output and counts too");
            more().sink = &inbox();
            inbox().type = call.input.type;
            if (!input_.extents.empty()) inbox().row_extents.assign(input_.extents.begin() + 1, input_.extents.end());
        } else if (call.kind >= allgather_ragged_into && call.kind <= scatter_ragged_into) {
            more();  // its lists may be missing
        }
        if (is_among(call.kind, receive_up_to, receive_value)) more().receipt = &inbox();
    }

    /// A set that refuses a call fails for all members, so the arguments are checked before the set sees them.
    Future<> start() const {
        const std::string problem = detail::find_bad_argument(detail::Access::handle_of(set_), call);
        if (!problem.empty()) refuse(problem);
        return detail::Access::start(set_, call);
    }

    const std::string place = calling_place();
    Call call;

private:
    static bool is_list(nb::handle object) {
        return nb::isinstance<nb::list>(object) || nb::isinstance<nb::tuple>(object);
    }

    [[noreturn]] void refuse(const std::string& problem) const {
        const std::string title = std::string(name_of(call.kind)) + " at " + place + ": ";
        if (!set_.included()) throw Error(Errc::invalid_argument, title + "this rank is not a member of the set");
        const int rank = set_.members()[set_.rank()];
        throw Error(Errc::invalid_argument, title + "rank " + std::to_string(rank) + ' ' + problem, {rank});
    }

    Call::More& more() noexcept {
        call.more = &more_;
        return more_;
    }

    Inbox& inbox() {
        if (!operation_.inbox) operation_.inbox = std::make_unique<Inbox>();
        return *operation_.inbox;
    }

    View keep(const Array& array) {
        if (array.owner.is_valid()) operation_.owners.push_back(array.owner);
        return array.view();
    }

    std::span<const View> view_each(nb::handle list, std::vector<View>& views) {
        if (!is_list(list))
            nb::raise_type_error("tutti needs a list of arrays, but got a '%s'", Py_TYPE(list.ptr())->tp_name);
        for (const nb::handle item : list)
            views.push_back(keep(listed_.emplace_front(array_of(item, "each item of the list"))));
        return views;
    }

    std::vector<std::size_t> sizes_of(const std::vector<std::int64_t>& rows) const {
        if (std::ranges::any_of(rows, [](auto count) { return count < 0; })) refuse("passed a negative number of rows");
        return {rows.begin(), rows.end()};
    }

    const ProcessSet& set_;
    Operation& operation_;
    Call::More more_;
    Array input_;
    Array output_;
    View residual_;
    std::forward_list<Array> listed_;
    std::vector<View> inputs_;
    std::vector<View> outputs_;
    std::vector<std::size_t> splits_;
    std::vector<std::size_t> counts_;
};

/// Returns a new `Operation`, which `fill` has started.
nb::object make_operation(const auto& fill) {
    nb::object object = nb::inst_alloc(nb::type<Operation>());
    Operation& operation = *new (nb::inst_ptr<Operation>(object)) Operation;
    nb::inst_mark_ready(object);
    fill(operation);
    return object;
}

nb::object start(nb::pointer_and_handle<ProcessSet> set, Kind kind, nb::handle input, nb::handle output, Any name,
                 Any timeout, Any op, Any prescale, Any postscale, Any root, Any tag, Any splits, Any counts) {
    using enum Kind;
    return make_operation([&](Operation& operation) {
        operation.is_receive = is_among(kind, receive, receive_up_to, receive_value);
        const char* const receiver_or_root = is_among(kind, send, send_value) ? "to" : "root";
        CallBuilder builder(*set.p, kind, options_of(name, timeout), operation);
        builder.call.root = argument<int>(root, operation.is_receive ? "source" : receiver_or_root);
        builder.call.tag = argument<int>(tag, "tag");
        builder.call.prescale = argument<double>(prescale, "prescale");
        builder.call.postscale = argument<double>(postscale, "postscale");
        builder.set_op(argument<std::string_view>(op, "op"));
        builder.set_arrays(input, output);
        builder.set_rows(rows_of(splits, "splits"), rows_of(counts, "counts"));
        builder.set_receiver();
        operation.process_set = nb::borrow(set.h);
        operation.has_deadline = builder.call.timeout != forever;
        operation.future = builder.start();
    });
}

nb::object start_quantized(nb::pointer_and_handle<ProcessSet> set, nb::handle data, nb::handle residual, Any bits,
                           Any op, Any name, Any timeout) {
    return make_operation([&](Operation& operation) {
        CallBuilder builder(*set.p, Kind::allreduce_quantized, options_of(name, timeout), operation);
        builder.set_op(argument<std::string_view>(op, "op"));
        builder.set_arrays(data, data);
        builder.set_quantization(argument<int>(bits, "bits"), residual);
        operation.process_set = nb::borrow(set.h);
        operation.has_deadline = builder.call.timeout != forever;
        operation.future = builder.start();
    });
}

nb::object operation_for(Future<ProcessSet> future) {
    return make_operation([&](Operation& operation) { operation.future = std::move(future); });
}

double seconds_of(std::chrono::duration<double> duration) noexcept { return duration.count(); }

}  // namespace

void bind_process_set(nb::module_& module) {
    using namespace nb::literals;
    using Ranks = std::vector<int>;

    nb::enum_<Kind> kind_enum(module, "Kind");
    for (const auto& [name, kind] : kinds) kind_enum.value(name, kind);

    nb::class_<SetOptions>(module, "SetOptions").def("__init__", [](SetOptions* options, const nb::kwargs& keywords) {
        new (options) SetOptions(set_options_of(keywords));
    });

    nb::class_<ProcessSet>(module, "ProcessSet", nb::is_weak_referenceable())
        .def("start", start, "kind"_a, "data"_a.none(), "out"_a.none(), "name"_a, "timeout"_a, "op"_a = "sum",
             "prescale"_a = 1.0, "postscale"_a = 1.0, "root"_a = 0, "tag"_a = 0, "splits"_a = nb::none(),
             "counts"_a = nb::none())
        .def("start_quantized", start_quantized, "data"_a.none(), "residual"_a.none(), "bits"_a, "op"_a, "name"_a,
             "timeout"_a)
        .def("rank", &ProcessSet::rank)
        .def("size", &ProcessSet::size)
        .def("included", &ProcessSet::included)
        .def("members", &ProcessSet::members)
        .def("rank_of", [](const ProcessSet& set, Any rank) { return set.rank_of(argument<int>(rank, "world_rank")); })
        .def("host_count", &ProcessSet::host_count)
        .def("host_index", &ProcessSet::host_index)
        .def("local_rank", &ProcessSet::local_rank)
        .def("local_size", &ProcessSet::local_size)
        .def("lanes", &ProcessSet::lanes)
        .def("newcomers", &ProcessSet::newcomers)
        .def("failed", &ProcessSet::failed)
        .def("abort",
             [](const ProcessSet& set, Any reason) { set.abort(argument<std::string_view>(reason, "reason")); })
        .def("host_set", &ProcessSet::host_set)
        .def("cross_host_set", &ProcessSet::cross_host_set)
        .def("duplicate", &ProcessSet::duplicate)
        .def("stall_warning", [](const ProcessSet& set) { return seconds_of(set.stall_warning()); })
        .def("raise_error",
             [](const ProcessSet& set) {
                 if (const std::optional<Error> error = set.error()) throw Error(*error);
             })
        .def("share_of",
             [](const ProcessSet& set, Any rows) {
                 const Share share = set.share_of(argument<std::size_t>(rows, "rows"));
                 return nb::make_tuple(share.offset, share.count);
             })
        .def("subset", [](const ProcessSet& set, Any ranks,
                          const SetOptions& options) { return set.subset(argument<Ranks>(ranks, "ranks"), options); })
        .def("ordered_subset",
             [](const ProcessSet& set, Any ranks, const SetOptions& options) {
                 return set.ordered_subset(argument<Ranks>(ranks, "ranks"), options);
             })
        .def("split",
             [](const ProcessSet& set, Any color, Any key, Any name, Any timeout) {
                 return operation_for(set.split(argument<int>(color, "color"), argument<std::int64_t>(key, "key"),
                                                options_of(name, timeout), calling_place()));
             })
        .def("shrink",
             [](const ProcessSet& set, Any name, Any timeout) {
                 return operation_for(set.shrink(options_of(name, timeout), calling_place()));
             })
        .def("admit", [](const ProcessSet& set, Any at_least, Any name, Any timeout) {
            const Options options = options_of(name, timeout);
            return operation_for(
                set.admit({argument<int>(at_least, "at_least"), options.name, options.timeout}, calling_place()));
        });
}

}  // namespace tutti::python
