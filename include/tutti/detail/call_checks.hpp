// A set's argument checks and its comparison of calls, for a layer that must find a mistake before it calls the set,
// since a set that refuses a call fails for good. Any thread may call these functions, and they do not communicate.
#pragma once

#include <tutti/detail/call.hpp>
#include <tutti/error.hpp>
#include <tutti/export.hpp>

#include <cstddef>
#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

namespace tutti::detail {

class SetHandle;

/// What members must agree on in one call, apart from its name.
struct CallFields {
    bool operator==(const CallFields&) const = default;

    Kind kind = Kind::barrier;
    ElementType type = ElementType::opaque;
    Op op = Op::sum;
    Residence residence = Residence::host;
    int root = 0;
    std::size_t element_size = 0;
    std::size_t count = 0;  ///< Zero where members may differ in it.
    double prescale = 1;
    double postscale = 1;
    std::string value_type;
    std::vector<std::size_t> row_extents;  ///< The shape without its first extent.
    std::uint64_t lists = 0;               ///< A digest of a ragged call's counts, or of a group's buffers.
    std::size_t buffer_count = 0;          ///< Of a group.
    int bits = 0;                          ///< Of a quantized allreduce.
};

void tutti_serialize(auto& archive, CallFields& call) {
    archive(call.kind, call.type, call.op, call.residence, call.root, call.element_size, call.count, call.prescale,
            call.postscale, call.value_type, call.row_extents, call.lists, call.buffer_count, call.bits);
}

struct MemberCall {
    int world_rank;
    const CallFields& fields;
    std::string_view place;  ///< From `place_text`.
};

/// "allreduce"
TUTTI_API std::string_view name_of(Kind kind);

/// "train.cpp:88"
TUTTI_API std::string place_text(const Where& where);

TUTTI_API CallFields fields_of(const Call& call);

/// Why `set` would refuse this member's `call`, in words that follow "rank 3 ". Empty if it would not.
TUTTI_API std::string find_bad_argument(const SetHandle& set, const Call& call);

/// The `Errc::mismatch` that a set would report, if the calls differ. Its text begins with `title`.
TUTTI_API std::optional<Error> compare_calls(std::string_view title, std::span<const MemberCall> calls);

}  // namespace tutti::detail
