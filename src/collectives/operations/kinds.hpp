// What the library knows about each kind of call. The compiler insists on a row for a new kind.
#pragma once

#include <tutti/detail/call.hpp>

#include <cstdint>
#include <string_view>

#include "collectives/algorithms/algorithms.hpp"

namespace tutti::detail {

/// How a call is carried out.
enum class Family : std::uint8_t {
    plain,            ///< As one collective.
    message,          ///< By the messenger, outside the set's order.
    ragged,           ///< By ragged.cpp. The members' counts may differ.
    rooted_ragged,    ///< By rooted_ragged.cpp. Only the root knows all the counts.
    prefix,           ///< As one collective, whose arithmetic differs between the members.
    value_reduction,  ///< By value_reduction.cpp. The members' values may differ in size.
    grouped,          ///< By grouped.cpp.
    quantized,        ///< By quantized.cpp.
    reconfiguration,  ///< By the coordinator.
};

struct KindTraits {
    std::string_view name;
    Family family;
    Collective collective;  ///< The one that moves its data.
    bool takes_device_buffers;
};

constexpr KindTraits traits_of(Kind kind) noexcept {
    using enum Collective;
    using enum Family;
    switch (kind) {
    case Kind::barrier: return {"barrier", plain, barrier, false};
    case Kind::broadcast: return {"broadcast", plain, broadcast, true};
    case Kind::allreduce: return {"allreduce", plain, allreduce, true};
    case Kind::reduce: return {"reduce", plain, reduce, true};
    case Kind::reduce_scatter: return {"reduce_scatter", plain, reduce_scatter, true};
    case Kind::allgather: return {"allgather", plain, allgather, true};
    case Kind::gather: return {"gather", plain, gather, true};
    case Kind::scatter: return {"scatter", plain, scatter, true};
    case Kind::alltoall: return {"alltoall", plain, alltoall, true};
    case Kind::send: return {"send", message, broadcast, true};
    case Kind::send_value: return {"send_value", message, broadcast, false};
    case Kind::receive: return {"receive", message, broadcast, true};
    case Kind::receive_up_to: return {"receive_up_to", message, broadcast, true};
    case Kind::receive_value: return {"receive_value", message, broadcast, false};
    case Kind::allgather_ragged: return {"allgather_ragged", ragged, allgather, true};
    case Kind::alltoall_ragged: return {"alltoall_ragged", ragged, alltoall, true};
    case Kind::allgather_ragged_into: return {"allgather_ragged with counts", ragged, allgather, true};
    case Kind::alltoall_ragged_into: return {"alltoall_ragged with counts", ragged, alltoall, true};
    case Kind::reduce_scatter_ragged: return {"reduce_scatter_ragged", ragged, reduce_scatter, true};
    case Kind::gather_ragged: return {"gather_ragged", rooted_ragged, gather, true};
    case Kind::gather_ragged_into: return {"gather_ragged with counts", rooted_ragged, gather, true};
    case Kind::scatter_ragged: return {"scatter_ragged", rooted_ragged, scatter, true};
    case Kind::scatter_ragged_into: return {"scatter_ragged with an output", rooted_ragged, scatter, true};
    case Kind::scan: return {"scan", prefix, scan, true};
    case Kind::exclusive_scan: return {"exclusive_scan", prefix, exclusive_scan, true};
    case Kind::allreduce_grouped: return {"allreduce_grouped", grouped, allreduce, true};
    case Kind::allgather_grouped: return {"allgather_grouped", grouped, allgather, true};
    case Kind::reduce_scatter_grouped: return {"reduce_scatter_grouped", grouped, reduce_scatter, true};
    case Kind::allreduce_quantized: return {"allreduce_quantized", quantized, allreduce, false};
    case Kind::allreduce_value: return {"allreduce_value", value_reduction, allreduce, false};
    case Kind::broadcast_value: return {"broadcast_value", ragged, broadcast, false};
    case Kind::allgather_value: return {"allgather_value", ragged, allgather, false};
    case Kind::all: return {"all", plain, allreduce, false};
    case Kind::any: return {"any", plain, allreduce, false};
    case Kind::split: return {"split", plain, allgather, false};
    case Kind::shrink: return {"shrink", reconfiguration, barrier, false};
    case Kind::admit: return {"admit", reconfiguration, barrier, false};
    case Kind::connect: return {"connect", plain, barrier, false};
    case Kind::launch_graph: return {"the launch of a graph", plain, barrier, false};
    }
    __builtin_unreachable();
}

/// Whether the member `rank` reads the call's input. If not, the buffer is ignored.
constexpr bool reads_input(const Call& call, int rank) noexcept {
    return traits_of(call.kind).collective != Collective::scatter || rank == call.root;
}

/// Whether it writes the call's output.
constexpr bool writes_output(const Call& call, int rank) noexcept {
    const Collective collective = traits_of(call.kind).collective;
    if (call.kind == Kind::broadcast) return rank != call.root;
    if (collective == Collective::reduce || collective == Collective::gather) return rank == call.root;
    return collective != Collective::exclusive_scan || rank > 0 || call.more == nullptr ||
           call.more->combine == nullptr;
}

/// Whether it works on the program's memory until it ends. The other kinds have values, and work on copies of them.
constexpr bool borrows_buffers(Kind kind) noexcept {
    return traits_of(kind).takes_device_buffers || kind == Kind::allreduce_quantized;
}

/// Spelled out, since every small call asks this several times.
constexpr bool is_message(Kind kind) noexcept { return kind >= Kind::send && kind <= Kind::receive_value; }
constexpr bool is_receive(Kind kind) noexcept { return kind >= Kind::receive && kind <= Kind::receive_value; }

}  // namespace tutti::detail
