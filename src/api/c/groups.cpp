// The grouped collectives of tutti.h.
#include <tutti/tutti.h>

#include <span>
#include <vector>

#include "api/c/arguments.hpp"

namespace tutti::detail::c {

namespace {

struct Group {
    std::vector<ConstBuffer> ins;
    std::vector<Buffer> outs;
};

/// Which buffer of a pair has a part for each member.
enum class Whole { neither, input, output };

Group group_of(const Arguments& call, const tutti_pair* pairs, std::size_t count, Whole whole) {
    Group buffers;
    if (count == 0) return buffers;
    if (count > buffers.ins.max_size()) refuse_number("count", static_cast<long long>(count), "a number of pairs");
    for (const tutti_pair& pair : std::span(&required(pairs, "pairs"), count)) {
        const auto count_of = [&](Whole buffer) { return buffer == whole ? call.whole(pair.count) : pair.count; };
        buffers.ins.push_back(call.input(pair.in, count_of(Whole::input), pair.type));
        buffers.outs.push_back(call.output(pair.out, count_of(Whole::output), pair.type));
    }
    return buffers;
}

}  // namespace

}  // namespace tutti::detail::c

using namespace tutti::detail::c;
using tutti::ProcessSet;

tutti_status tutti_allreduce_grouped(const tutti_set* set, const tutti_pair* pairs, size_t count, tutti_op op,
                                     const tutti_options* options, tutti_future** future) {
    return start(__func__, set, options, future, [&](const ProcessSet& on, const Arguments& call) {
        const Group buffers = group_of(call, pairs, count, Whole::neither);
        return on.allreduce_grouped(buffers.ins, buffers.outs, call.reduction(op), call.where());
    });
}

tutti_status tutti_reduce_scatter_grouped(const tutti_set* set, const tutti_pair* pairs, size_t count, tutti_op op,
                                          const tutti_options* options, tutti_future** future) {
    return start(__func__, set, options, future, [&](const ProcessSet& on, const Arguments& call) {
        const Group buffers = group_of(call, pairs, count, Whole::input);
        return on.reduce_scatter_grouped(buffers.ins, buffers.outs, call.reduction(op), call.where());
    });
}

tutti_status tutti_allgather_grouped(const tutti_set* set, const tutti_pair* pairs, size_t count,
                                     const tutti_options* options, tutti_future** future) {
    return start(__func__, set, options, future, [&](const ProcessSet& on, const Arguments& call) {
        const Group buffers = group_of(call, pairs, count, Whole::output);
        return on.allgather_grouped(buffers.ins, buffers.outs, call.options(), call.where());
    });
}
