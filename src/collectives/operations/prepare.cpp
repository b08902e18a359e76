#include "collectives/operations/prepare.hpp"

#include "collectives/operations/families.hpp"

namespace tutti::detail {

namespace {

CollectiveArguments broadcast_arguments(const Call& call) {
    check_buffer(call.input, "input");
    return whole_arguments(Collective::broadcast, {nullptr, call.input.data, call.input.element_size}, call.input.count,
                           call.root);
}

CollectiveArguments allreduce_arguments(const View& in, const View& out) {
    check_allreduce(in, out);
    return whole_arguments(Collective::allreduce, {in.data, out.data, in.element_size}, in.count);
}

[[gnu::noinline]] CollectiveArguments reduce_arguments(const Call& call, const Membership& membership) {
    const View& in = call.input;
    const bool is_root = membership.rank == call.root;
    check_buffer(in, "input");
    if (is_root) check_allreduce(in, call.output);
    return whole_arguments(Collective::reduce, {in.data, is_root ? call.output.data : nullptr, in.element_size},
                           in.count, call.root);
}

[[gnu::noinline]] CollectiveArguments scan_arguments(Collective collective, const Call& call) {
    CollectiveArguments arguments = allreduce_arguments(call.input, call.output);
    arguments.collective = collective;
    return arguments;
}

/// A gather, or a scatter, which has the same buffers the other way round.
[[gnu::noinline]] CollectiveArguments rooted_arguments(Collective collective, const Call& call,
                                                       const Membership& membership) {
    const bool gathers = collective == Collective::gather;
    const View& part = gathers ? call.input : call.output;
    View whole = gathers ? call.output : call.input;
    check_buffer(part, gathers ? "input" : "output");
    const Blocks blocks{.each = part.count};
    const std::size_t total = checked_total(part, membership.size());
    if (membership.rank == call.root) {
        check_counterpart(part, whole, gathers ? "output" : "input", total);
        check_apart(whole, part, blocks.offset(call.root));
    } else {
        whole.data = nullptr;
    }
    const Memory memory{gathers ? part.data : whole.data, gathers ? whole.data : part.data, part.element_size};
    return block_arguments(collective, memory, blocks, membership, call.root);
}

CollectiveArguments alltoall_arguments(const Call& call, const Membership& membership) {
    const View& in = call.input;
    check_buffer(in, "input");
    const Rows rows = rows_of(in);
    const Blocks blocks = Blocks::even(rows.count, membership.size(), rows.length);
    if (blocks.longer != 0) {
        refuse("passed an input of {} {}, which do not divide among {} ranks; use alltoall_ragged", rows.count,
               in.shape != nullptr ? "rows" : "elements", membership.size());
    }
    check_counterpart(in, call.output, "output", in.count);
    check_apart(in, call.output, 0);
    return block_arguments(Collective::alltoall, {in.data, call.output.data, in.element_size}, blocks, membership);
}

/// Without its arithmetic.
CollectiveArguments plain_arguments(const Call& call, const Membership& membership) {
    switch (traits_of(call.kind).collective) {
    case Collective::barrier: return barrier_arguments();
    case Collective::broadcast: return broadcast_arguments(call);
    case Collective::allreduce: return allreduce_arguments(call.input, call.output);
    case Collective::reduce: return reduce_arguments(call, membership);
    case Collective::scan: return scan_arguments(Collective::scan, call);
    case Collective::exclusive_scan: return scan_arguments(Collective::exclusive_scan, call);
    case Collective::reduce_scatter: return checked_reduce_scatter(call.input, call.output, membership);
    case Collective::allgather: return checked_allgather(call.input, call.output, membership);
    case Collective::gather: return rooted_arguments(Collective::gather, call, membership);
    case Collective::scatter: return rooted_arguments(Collective::scatter, call, membership);
    case Collective::alltoall: return alltoall_arguments(call, membership);
    }
    __builtin_unreachable();
}

void begin_write(const View& output) {
    if (output.guard == nullptr) return;
    if (const char* refusal = output.guard->begin_write()) refuse("passed as output a tensor that {}", refusal);
}

/// Asks the other libraries' tensors that this member's part of the call writes to.
[[gnu::noinline]] void begin_writes(const Call& call, const Membership& membership) {
    if (!writes_output(call, membership.rank)) return;
    if (call.more == nullptr) return begin_write(call.output);
    for (const View& output : call.more->output_parts.value_or(std::span(&call.output, 1))) begin_write(output);
    for (const View& output : call.more->outputs) begin_write(output);
    if (call.more->residual != nullptr) begin_write(*call.more->residual);
}

/// Whether this member has passed a buffer for each rank, which is not ignored.
bool uses_parts(const Call& call, int rank) noexcept {
    if (call.more == nullptr) return false;
    return (call.more->input_parts && reads_input(call, rank)) ||
           (call.more->output_parts && writes_output(call, rank));
}

/// Null for a call that is one plain collective.
[[gnu::noinline]] std::unique_ptr<MultiStepOperation> steps_for(const Call& call, const Membership& membership,
                                                                BlockPool& pool, CollectiveArguments& arguments) {
    const KindTraits traits = traits_of(call.kind);
    const bool is_adasum = call.op == Op::adasum && traits.collective == Collective::allreduce;
    std::unique_ptr<MultiStepOperation> steps;
    switch (traits.family) {
    case Family::plain:
    case Family::prefix:
        if (is_adasum) return adasum(call, {&call.input, 1}, {&call.output, 1}, membership, pool);
        if (uses_parts(call, membership.rank)) {
            steps = in_parts(call, membership, arguments);
        } else {
            arguments = plain_arguments(call, membership);
        }
        break;
    case Family::ragged: steps = ragged(call, membership, arguments); break;
    case Family::rooted_ragged: return rooted_ragged(call, membership);
    case Family::value_reduction: return value_reduction(call, membership);
    case Family::grouped:
        if (is_adasum) return adasum(call, call.more->inputs, call.more->outputs, membership, pool);
        return grouped(call, membership, pool);
    case Family::quantized:
        arguments = barrier_arguments();  // a mismatch looks at them, and the operation's exchanges set none
        return quantized(call, membership);
    case Family::message:
    case Family::reconfiguration: return nullptr;
    }
    if (!is_reduction(traits.collective)) return steps;
    return with_arithmetic(call, membership, arguments, std::move(steps));
}

}  // namespace

std::unique_ptr<MultiStepOperation> prepare(const Call& call, const Membership& membership, BlockPool& pool,
                                            CollectiveArguments& arguments) {
    check_options(call, membership.size());
    if (call.output.guard != nullptr || call.more != nullptr) begin_writes(call, membership);
    const Family family = traits_of(call.kind).family;
    if (family != Family::plain || call.op == Op::adasum || call.more != nullptr) {
        if (family == Family::message) {
            check_buffer(is_receive(call.kind) ? call.output : call.input, is_receive(call.kind) ? "output" : "input");
            return nullptr;
        }
        if (auto steps = steps_for(call, membership, pool, arguments)) return steps;
    }
    // Both are built where they stay: a copy would stall on the fresh stores.
    new (&arguments) CollectiveArguments(plain_arguments(call, membership));
    if (is_reduction(arguments.collective)) {
        new (&arguments.reduction) Reduction(checked_reduction(call, call.input.type, membership.size()));
        arguments.partial_size = arguments.reduction.partial_size();
    }
    return nullptr;
}

}  // namespace tutti::detail
