// The reductions of tutti.h.
#include <tutti/tutti.h>

#include "api/c/arguments.hpp"

using namespace tutti::detail::c;
using tutti::Buffer;
using tutti::ProcessSet;

tutti_status tutti_allreduce(const tutti_set* set, const void* in, void* out, size_t count, tutti_type type,
                             tutti_op op, const tutti_options* options, tutti_future** future) {
    return start(__func__, set, options, future, [&](const ProcessSet& on, Arguments& call) {
        const auto input = call.input(in, count, type);
        const Buffer output = call.output(out, count, type);
        if (op == TUTTI_COMBINE) return on.allreduce(input, output, call.combine(), call.options(), call.where());
        return on.allreduce(input, output, call.reduction(op), call.where());
    });
}

tutti_status tutti_allreduce_quantized(const tutti_set* set, float* data, float* residual, size_t count, int bits,
                                       tutti_op op, const tutti_options* options, tutti_future** future) {
    return start(__func__, set, options, future, [&](const ProcessSet& on, const Arguments& call) {
        const tutti::ReductionOptions common = call.reduction(op);
        if (common.prescale != 1 || common.postscale != 1) throw Refusal("a scale, but a quantized allreduce has none");
        const tutti::QuantizationOptions chosen{bits, common.op, common.name, common.timeout};
        const Buffer values = call.output(data, count, TUTTI_FLOAT32);
        if (residual == nullptr) return on.allreduce_quantized(values, chosen, call.where());
        return on.allreduce_quantized(values, call.output(residual, count, TUTTI_FLOAT32), chosen, call.where());
    });
}

tutti_status tutti_reduce(const tutti_set* set, const void* in, void* out, size_t count, tutti_type type, tutti_op op,
                          int root, const tutti_options* options, tutti_future** future) {
    return start(__func__, set, options, future, [&](const ProcessSet& on, Arguments& call) {
        const auto input = call.input(in, count, type);
        const Buffer output = call.output(out, count, type);
        if (op == TUTTI_COMBINE) return on.reduce(input, output, call.combine(), call.rooted(root), call.where());
        return on.reduce(input, output, call.reduction(op, root), call.where());
    });
}

tutti_status tutti_reduce_scatter(const tutti_set* set, const void* in, void* out, size_t count, tutti_type type,
                                  tutti_op op, const tutti_options* options, tutti_future** future) {
    return start(__func__, set, options, future, [&](const ProcessSet& on, Arguments& call) {
        const auto input = call.input(in, call.whole(count), type);
        const Buffer output = call.output(out, count, type);
        if (op == TUTTI_COMBINE) return on.reduce_scatter(input, output, call.combine(), call.options(), call.where());
        return on.reduce_scatter(input, output, call.reduction(op), call.where());
    });
}

tutti_status tutti_reduce_scatter_separate(const tutti_set* set, const void* const* ins, void* out, size_t count,
                                           tutti_type type, tutti_op op, const tutti_options* options,
                                           tutti_future** future) {
    return start(__func__, set, options, future, [&](const ProcessSet& on, Arguments& call) {
        const auto input = call.inputs(ins, count, type);
        const Buffer output = call.output(out, count, type);
        if (op == TUTTI_COMBINE) return on.reduce_scatter(input, output, call.combine(), call.options(), call.where());
        return on.reduce_scatter(input, output, call.reduction(op), call.where());
    });
}

tutti_status tutti_reduce_scatter_ragged(const tutti_set* set, const void* in, void* out, const size_t* counts,
                                         tutti_type type, tutti_op op, const tutti_options* options,
                                         tutti_future** future) {
    return start(__func__, set, options, future, [&](const ProcessSet& on, Arguments& call) {
        const auto parts = call.counts(counts);
        const auto input = call.input(in, parts.total, type);
        const Buffer output = call.output(out, parts.own, type);
        if (op == TUTTI_COMBINE)
            return on.reduce_scatter_ragged(input, output, parts.each, call.combine(), call.options(), call.where());
        return on.reduce_scatter_ragged(input, output, parts.each, call.reduction(op), call.where());
    });
}

tutti_status tutti_scan(const tutti_set* set, const void* in, void* out, size_t count, tutti_type type, tutti_op op,
                        const tutti_options* options, tutti_future** future) {
    return start(__func__, set, options, future, [&](const ProcessSet& on, Arguments& call) {
        const auto input = call.input(in, count, type);
        const Buffer output = call.output(out, count, type);
        if (op == TUTTI_COMBINE) return on.scan(input, output, call.combine(), call.options(), call.where());
        return on.scan(input, output, call.reduction(op), call.where());
    });
}

tutti_status tutti_exclusive_scan(const tutti_set* set, const void* in, void* out, size_t count, tutti_type type,
                                  tutti_op op, const tutti_options* options, tutti_future** future) {
    return start(__func__, set, options, future, [&](const ProcessSet& on, Arguments& call) {
        const auto input = call.input(in, count, type);
        const Buffer output = call.output(out, count, type);
        if (op == TUTTI_COMBINE) return on.exclusive_scan(input, output, call.combine(), call.options(), call.where());
        return on.exclusive_scan(input, output, call.reduction(op), call.where());
    });
}

tutti_status tutti_all(const tutti_set* set, bool vote, bool* result, const tutti_options* options,
                       tutti_future** future) {
    return start(__func__, set, result, options, future, [&](const ProcessSet& on, const Arguments& call) {
        required(result, "result");
        return on.all(vote, call.options(), call.where());
    });
}

tutti_status tutti_any(const tutti_set* set, bool vote, bool* result, const tutti_options* options,
                       tutti_future** future) {
    return start(__func__, set, result, options, future, [&](const ProcessSet& on, const Arguments& call) {
        required(result, "result");
        return on.any(vote, call.options(), call.where());
    });
}
