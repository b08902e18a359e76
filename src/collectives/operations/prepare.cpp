#include "collectives/operations/prepare.hpp"

#include "collectives/operations/adasum.hpp"
#include "collectives/operations/grouped.hpp"
#include "collectives/operations/ragged.hpp"

namespace tutti::detail {

namespace {

CollectiveArguments broadcast_arguments(const View& data, std::string_view role, int root) {
    check_buffer(data, role);
    return whole_arguments(Collective::broadcast, {nullptr, data.data, data.element_size}, data.count, root);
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
    switch (call.kind) {
    case Kind::allreduce:
    case Kind::all:
    case Kind::any: return allreduce_arguments(call.input, call.output);
    case Kind::reduce: return reduce_arguments(call, membership);
    case Kind::reduce_scatter: return checked_reduce_scatter(call.input, call.output, membership);
    case Kind::broadcast: return broadcast_arguments(call.input, "input", call.root);
    case Kind::allgather:
    case Kind::split: return checked_allgather(call.input, call.output, membership);
    case Kind::gather: return rooted_arguments(Collective::gather, call, membership);
    case Kind::scatter: return rooted_arguments(Collective::scatter, call, membership);
    case Kind::alltoall: return alltoall_arguments(call, membership);
    case Kind::send: return broadcast_arguments(call.input, "input", 0);
    case Kind::receive: return broadcast_arguments(call.output, "output", 0);
    default: return whole_arguments(Collective::barrier, {}, 0);
    }
}

void begin_write(const View& output) {
    if (output.guard == nullptr) return;
    if (const char* refusal = output.guard->begin_write()) refuse("passed as output a tensor that {}", refusal);
}

/// Asks the other libraries' tensors that this member's part of the call writes to.
[[gnu::noinline]] void begin_writes(const Call& call, const Membership& membership) {
    const bool is_root = membership.rank == call.root;
    if (call.kind == Kind::broadcast && is_root) return;
    if ((call.kind == Kind::reduce || call.kind == Kind::gather) && !is_root) return;
    begin_write(call.output);
    if (call.more == nullptr) return;
    for (const View& output : call.more->outputs) begin_write(output);
}

bool needs_procedure(const Call& call) noexcept {
    return call.more != nullptr || (call.op == Op::adasum && call.kind == Kind::allreduce);
}

[[gnu::noinline]] std::unique_ptr<Procedure> procedure_for(const Call& call, const Membership& membership,
                                                           BlockPool& pool) {
    switch (call.kind) {
    case Kind::allgather_ragged:
    case Kind::allgather_ragged_into:
    case Kind::allgather_value: return ragged_allgather(call, membership);
    case Kind::alltoall_ragged:
    case Kind::alltoall_ragged_into: return ragged_alltoall(call, membership);
    case Kind::broadcast_value: return ragged_broadcast(call, membership);
    case Kind::allreduce: return adasum(call, {&call.input, 1}, {&call.output, 1}, membership, pool);
    case Kind::allreduce_grouped:
        if (call.op == Op::adasum) return adasum(call, call.more->inputs, call.more->outputs, membership, pool);
        [[fallthrough]];
    default: return grouped(call, membership, pool);
    }
}

}  // namespace

std::unique_ptr<Procedure> prepare(const Call& call, const Membership& membership, BlockPool& pool,
                                   CollectiveArguments& arguments) {
    check_options(call, membership.size());
    if (call.output.guard != nullptr || call.more != nullptr) begin_writes(call, membership);
    if (needs_procedure(call)) return procedure_for(call, membership, pool);
    // Both are built where they stay: a copy would stall on the fresh stores.
    new (&arguments) CollectiveArguments(plain_arguments(call, membership));
    if (is_reduction(arguments.collective)) {
        new (&arguments.reduction) Reduction(checked_reduction(call, call.input.type, membership.size()));
        arguments.partial_size = arguments.reduction.partial_size();
    }
    return nullptr;
}

}  // namespace tutti::detail
