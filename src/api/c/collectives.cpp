// The collectives of tutti.h that only move data.
#include <tutti/tutti.h>

#include "api/c/arguments.hpp"

using namespace tutti::detail::c;
using tutti::ProcessSet;

tutti_status tutti_barrier(const tutti_set* set, const tutti_options* options, tutti_future** future) {
    return start(__func__, set, options, future,
                 [](const ProcessSet& on, const Arguments& call) { return on.barrier(call.options(), call.where()); });
}

tutti_status tutti_broadcast(const tutti_set* set, void* data, size_t count, tutti_type type, int root,
                             const tutti_options* options, tutti_future** future) {
    return start(__func__, set, options, future, [&](const ProcessSet& on, const Arguments& call) {
        return on.broadcast(call.output(data, count, type), call.rooted(root), call.where());
    });
}

tutti_status tutti_allgather(const tutti_set* set, const void* in, void* out, size_t count, tutti_type type,
                             const tutti_options* options, tutti_future** future) {
    return start(__func__, set, options, future, [&](const ProcessSet& on, const Arguments& call) {
        return on.allgather(call.input(in, count, type), call.output(out, call.whole(count), type), call.options(),
                            call.where());
    });
}

tutti_status tutti_gather(const tutti_set* set, const void* in, void* out, size_t count, tutti_type type, int root,
                          const tutti_options* options, tutti_future** future) {
    return start(__func__, set, options, future, [&](const ProcessSet& on, const Arguments& call) {
        return on.gather(call.input(in, count, type), call.output(out, call.whole(count), type), call.rooted(root),
                         call.where());
    });
}

tutti_status tutti_scatter(const tutti_set* set, const void* in, void* out, size_t count, tutti_type type, int root,
                           const tutti_options* options, tutti_future** future) {
    return start(__func__, set, options, future, [&](const ProcessSet& on, const Arguments& call) {
        return on.scatter(call.input(in, call.whole(count), type), call.output(out, count, type), call.rooted(root),
                          call.where());
    });
}

tutti_status tutti_alltoall(const tutti_set* set, const void* in, void* out, size_t count, tutti_type type,
                            const tutti_options* options, tutti_future** future) {
    return start(__func__, set, options, future, [&](const ProcessSet& on, const Arguments& call) {
        return on.alltoall(call.input(in, call.whole(count), type), call.output(out, call.whole(count), type),
                           call.options(), call.where());
    });
}

tutti_status tutti_allgather_separate(const tutti_set* set, const void* in, void* const* outs, size_t count,
                                      tutti_type type, const tutti_options* options, tutti_future** future) {
    return start(__func__, set, options, future, [&](const ProcessSet& on, const Arguments& call) {
        return on.allgather(call.input(in, count, type), call.outputs(outs, count, type), call.options(), call.where());
    });
}

tutti_status tutti_gather_separate(const tutti_set* set, const void* in, void* const* outs, size_t count,
                                   tutti_type type, int root, const tutti_options* options, tutti_future** future) {
    return start(__func__, set, options, future, [&](const ProcessSet& on, const Arguments& call) {
        return on.gather(call.input(in, count, type), call.outputs(outs, count, type, call.is_rank(root)),
                         call.rooted(root), call.where());
    });
}

tutti_status tutti_scatter_separate(const tutti_set* set, const void* const* ins, void* out, size_t count,
                                    tutti_type type, int root, const tutti_options* options, tutti_future** future) {
    return start(__func__, set, options, future, [&](const ProcessSet& on, const Arguments& call) {
        return on.scatter(call.inputs(ins, count, type, call.is_rank(root)), call.output(out, count, type),
                          call.rooted(root), call.where());
    });
}

tutti_status tutti_alltoall_separate(const tutti_set* set, const void* const* ins, void* const* outs, size_t count,
                                     tutti_type type, const tutti_options* options, tutti_future** future) {
    return start(__func__, set, options, future, [&](const ProcessSet& on, const Arguments& call) {
        return on.alltoall(call.inputs(ins, count, type), call.outputs(outs, count, type), call.options(),
                           call.where());
    });
}

tutti_status tutti_allgather_ragged(const tutti_set* set, const void* in, void* out, const size_t* counts,
                                    tutti_type type, const tutti_options* options, tutti_future** future) {
    return start(__func__, set, options, future, [&](const ProcessSet& on, const Arguments& call) {
        const auto parts = call.counts(counts);
        return on.allgather_ragged(call.input(in, parts.own, type), call.output(out, parts.total, type), parts.each,
                                   call.options(), call.where());
    });
}

tutti_status tutti_gather_ragged(const tutti_set* set, const void* in, size_t count, void* out, const size_t* counts,
                                 tutti_type type, int root, const tutti_options* options, tutti_future** future) {
    return start(__func__, set, options, future, [&](const ProcessSet& on, const Arguments& call) {
        const auto parts = call.counts_on(root, counts);
        return on.gather_ragged(call.input(in, count, type), call.output(out, parts.total, type), parts.each,
                                call.rooted(root), call.where());
    });
}

tutti_status tutti_scatter_ragged(const tutti_set* set, const void* in, const size_t* counts, void* out, size_t count,
                                  tutti_type type, int root, const tutti_options* options, tutti_future** future) {
    return start(__func__, set, options, future, [&](const ProcessSet& on, const Arguments& call) {
        const auto parts = call.counts_on(root, counts);
        return on.scatter_ragged(call.input(in, parts.total, type), call.output(out, count, type), parts.each,
                                 call.rooted(root), call.where());
    });
}

tutti_status tutti_alltoall_ragged(const tutti_set* set, const void* in, const size_t* splits, void* out,
                                   const size_t* counts, tutti_type type, const tutti_options* options,
                                   tutti_future** future) {
    return start(__func__, set, options, future, [&](const ProcessSet& on, const Arguments& call) {
        const auto sent = call.counts(splits, "splits");
        const auto parts = call.counts(counts);
        return on.alltoall_ragged(call.input(in, sent.total, type), sent.each, call.output(out, parts.total, type),
                                  parts.each, call.options(), call.where());
    });
}

tutti_status tutti_allgather_allocating(const tutti_set* set, const void* in, size_t count, tutti_type type,
                                        tutti_ragged** out, const tutti_options* options, tutti_future** future) {
    return start(__func__, set, out, options, future, [&](const ProcessSet& on, const Arguments& call) {
        required(out, "out");
        return on.allgather_ragged(call.input(in, count, type), call.options(), call.where());
    });
}

tutti_status tutti_alltoall_allocating(const tutti_set* set, const void* in, const size_t* splits, tutti_type type,
                                       tutti_ragged** out, const tutti_options* options, tutti_future** future) {
    return start(__func__, set, out, options, future, [&](const ProcessSet& on, const Arguments& call) {
        required(out, "out");
        const auto sent = call.counts(splits, "splits");
        return on.alltoall_ragged(call.input(in, sent.total, type), sent.each, call.options(), call.where());
    });
}

tutti_status tutti_gather_allocating(const tutti_set* set, const void* in, size_t count, tutti_type type, int root,
                                     tutti_ragged** out, const tutti_options* options, tutti_future** future) {
    return start(__func__, set, out, options, future, [&](const ProcessSet& on, const Arguments& call) {
        required(out, "out");
        return on.gather_ragged(call.input(in, count, type), call.rooted(root), call.where());
    });
}

tutti_status tutti_scatter_allocating(const tutti_set* set, const void* in, const size_t* counts, tutti_type type,
                                      int root, tutti_ragged** out, const tutti_options* options,
                                      tutti_future** future) {
    return start(__func__, set, out, options, future, [&](const ProcessSet& on, const Arguments& call) {
        required(out, "out");
        const auto parts = call.counts_on(root, counts);
        return on.scatter_ragged(call.input(in, parts.total, type), parts.each, call.rooted(root), call.where());
    });
}

tutti_status tutti_ragged_contents(tutti_ragged* ragged, void** values, const size_t** counts, size_t* parts) {
    return guarded(__func__, [&] {
        auto& contents = required(ragged, "ragged").parts;
        required(values, "values") = contents.values.data();
        required(counts, "counts") = contents.counts.data();
        required(parts, "parts") = contents.counts.size();
    });
}

void tutti_ragged_destroy(tutti_ragged** ragged) {
    if (ragged != nullptr) delete std::exchange(*ragged, nullptr);
}
