#pragma once

#include <array>
#include <cstdint>
#include <memory>
#include <vector>

#include "collectives/engine/plan.hpp"
#include "collectives/operations/checks.hpp"
#include "collectives/operations/signature.hpp"

namespace tutti::detail {

/// What checking, signing and planning have made of a call. It holds for every call that differs only in its tag, its
/// time-out, its place in the program, and where its buffers are.
class PreparedCall {
public:
    /// Whether `call` is a send, a receive or one collective, on host buffers that have no shape.
    static bool is_possible_for(const Call& call) noexcept;

    /// For a message that has passed its checks on a set in which this rank is `rank`.
    void assign(const Call& call, int rank);

    /// The same for a collective. One of several segments or of very many steps leaves it describing no call.
    void assign(const Call& call, int rank, const Segmentation& segmentation);

    bool describes(const Call& call) const noexcept;
    void clear() noexcept { call_.kind = no_kind; }

    /// The memory that this rank only reads in `call`, and the memory that it writes.
    AddressRange read_in(const Call& call) const noexcept { return AddressRange::of(call.input.data, read_bytes_); }
    AddressRange written_in(const Call& call) const noexcept {
        return AddressRange::of(call.output.data, written_bytes_);
    }

    /// `arguments`, with the buffers of `call`.
    CollectiveArguments arguments_for(const Call& call) const noexcept;

    Signature signature;
    CollectiveArguments arguments;
    Plan plan;
    std::uint64_t set = 0;
    int users = 0;  ///< Unfinished operations, for which it must stay as it is.

private:
    void assign_call(const Call& call, int rank);
    bool has_same_addressing(const Call& call) const noexcept;
    bool has_same_rare_fields(const Call& call) const noexcept;

    static constexpr Kind no_kind = Kind::shrink;  // which is never submitted

    Call call_{no_kind, Options{}, {}};  // its pointers are compared, and never followed
    std::size_t input_bytes_ = 0;
    std::size_t output_bytes_ = 0;
    std::size_t read_bytes_ = 0;
    std::size_t written_bytes_ = 0;
    bool is_in_place_ = false;
    bool has_rare_fields_ = false;
    std::vector<std::size_t> splits_;
    std::vector<std::size_t> counts_;
    std::vector<std::size_t> input_offsets_;
    std::vector<std::size_t> output_offsets_;
};

/// Finds the calls that a rank repeats, on all its sets, and keeps a bounded number of them prepared.
class PreparedCalls {
public:
    /// Null unless such a call on `set` is prepared.
    PreparedCall* find(const Call& call, std::uint64_t set) noexcept;

    /// Counts a call that has had to be checked, and says whether to prepare it now, in `room_for` it.
    bool count(const Call& call, std::uint64_t set) noexcept;
    PreparedCall& room_for(const Call& call, std::uint64_t set);

private:
    struct Slot {
        std::uint64_t fingerprint = 0;
        std::uint64_t sightings = 0;
        std::unique_ptr<PreparedCall> call;
    };

    static constexpr int bucket_bits = 5;

    struct Bucket : std::array<Slot, 2> {
        /// The one with this fingerprint, if either has it.
        Slot& slot_for(std::uint64_t fingerprint) noexcept {
            return front().fingerprint == fingerprint ? front() : back();
        }

        std::size_t evictions = 0;
    };

    Bucket& bucket_of(std::uint64_t fingerprint) noexcept { return buckets_[fingerprint >> (64 - bucket_bits)]; }

    std::array<Bucket, 1 << bucket_bits> buckets_;
};

}  // namespace tutti::detail
