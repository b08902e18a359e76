#include <tutti/tutti.h>

#include "api/c/arguments.hpp"

using namespace tutti::detail::c;
using tutti::ProcessSet;

tutti_status tutti_send(const tutti_set* set, const void* data, size_t count, tutti_type type, int to, int tag,
                        const tutti_options* options, tutti_future** future) {
    return start(__func__, set, options, future, [&](const ProcessSet& on, const Arguments& call) {
        return on.send(call.input(data, count, type), to, call.tagged(tag), call.where());
    });
}

tutti_status tutti_receive(const tutti_set* set, void* data, size_t count, tutti_type type, int from, int tag,
                           const tutti_options* options, tutti_future** future) {
    return start(__func__, set, options, future, [&](const ProcessSet& on, const Arguments& call) {
        return on.receive(call.output(data, count, type), from, call.tagged(tag), call.where());
    });
}

tutti_status tutti_receive_up_to(const tutti_set* set, void* data, size_t capacity, tutti_type type, int from, int tag,
                                 tutti_received* received, const tutti_options* options, tutti_future** future) {
    return start(__func__, set, received, options, future, [&](const ProcessSet& on, const Arguments& call) {
        required(received, "received");
        return on.receive_up_to(call.output(data, capacity, type), from, call.tagged(tag), call.where());
    });
}
