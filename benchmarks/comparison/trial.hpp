// The buffers of one operation at one size: what goes in, and what must come out.
#pragma once

#include <algorithm>
#include <array>
#include <cstddef>
#include <span>
#include <string>
#include <vector>

#include "settings.hpp"

namespace comparison {

struct Place {
    /// The other rank of two.
    int other() const { return 1 - rank; }

    int rank;
    int ranks;
    bool scatters_to_front = false;  ///< Whether reduce-scatter in place writes the first block, not the rank's own.
};

template <class T>
class Trial {
public:
    /// `input` and `output` are equally long, and are the same memory for a call in place.
    Trial(const Settings& settings, Place place, std::span<T> input, std::span<T> output)
        : operation(settings.operation),
          in_place(settings.in_place),
          in(input),
          out(output),
          fresh_(settings.fresh),
          place_(place),
          input_(input),
          output_(output),
          share_(input.size() / place.ranks) {
        const std::size_t own = in_place ? place.rank * share_ : 0;
        if (operation == Operation::broadcast) {
            out = in;
        } else if (has_blocks()) {
            in = input.first(share_ * place.ranks);
            out = output.first(share_ * place.ranks);
        }
        if (operation == Operation::allgather) in = input.subspan(own, share_);
        if (operation == Operation::reduce_scatter) out = output.subspan(place.scatters_to_front ? 0 : own, share_);
    }

    /// The root rotates, so that it cannot run ahead of its receivers.
    int next_root() { return root_ = (root_ + 1) % place_.ranks; }

    /// It stays below 32,768, the number of tags that MPI promises.
    int next_tag() { return tag_ = (tag_ + 1) % 30000; }

    /// The elements of one rank's block.
    std::size_t share() const { return share_; }

    /// Called before each call.
    void refresh() const {
        if (fresh_) touch();
    }

    /// Does what a training step does between two calls: it writes every cache line of the input and reads every line
    /// of the output. Otherwise the lines never change owner, which flatters zero copy.
    void touch() const {
        volatile std::byte* const written = std::as_writable_bytes(input_).data();
        const volatile std::byte* const read = std::as_bytes(output_).data();
        for (std::size_t at = 0, size = input_.size_bytes(); at < size; at += 64) {
            const std::byte kept = written[at];
            written[at] = kept;
            [[maybe_unused]] const std::byte seen = read[at];
        }
    }

    void fill_input() const {
        const Cycle cycle = cycle_of(place_.rank, place_.rank + 1);
        for (std::size_t at = 0; at < in.size(); at += period) {
            std::copy_n(cycle.begin(), std::min<std::size_t>(period, in.size() - at), &in[at]);
        }
    }

    /// Ends the program unless `out` has the result of one call after `fill_input`.
    void check_output() const {
        const std::size_t own = place_.rank * share_;
        switch (operation) {
        case Operation::late:
        case Operation::overlap:
        case Operation::allreduce: return check(out, cycle_of(0, place_.ranks), 0);
        case Operation::reduce_scatter: return check(out, cycle_of(0, place_.ranks), own);
        case Operation::broadcast: return check(out, cycle_of(root_, root_ + 1), 0);
        case Operation::allgather: return check_blocks(0);
        case Operation::ragged:
        case Operation::alltoall: return check_blocks(own);
        case Operation::stream:
            if (place_.rank == 0) return;  // it only sends
            [[fallthrough]];
        case Operation::pingpong:
        case Operation::tags:
        case Operation::exchange: return check(out, cycle_of(place_.other(), place_.other() + 1), 0);
        }
    }

    Operation operation;
    bool in_place;
    std::span<T> in;
    std::span<T> out;
    std::vector<double> call_times;  ///< In microseconds, from a pattern that times a part of each call itself.

private:
    static constexpr int period = 251;
    using Cycle = std::array<T, period>;

    bool has_blocks() const {
        return operation == Operation::allgather || operation == Operation::alltoall ||
               operation == Operation::reduce_scatter || operation == Operation::ragged;
    }

    /// The sum of the inputs of the ranks from `first` up to `end`. They are whole numbers so small that it is exact in
    /// any order.
    static Cycle cycle_of(int first, int end) {
        Cycle cycle{};
        for (int index = 0; index < period; ++index) {
            int sum = 0;
            for (int rank = first; rank < end; ++rank) sum += sizeof(T) > 2 ? index + rank : (index + rank) % 3;
            cycle[index] = static_cast<T>(static_cast<float>(sum));
        }
        return cycle;
    }

    void check(std::span<const T> part, Cycle cycle, std::size_t offset) const {
        std::ranges::rotate(cycle, cycle.begin() + offset % period);
        for (std::size_t at = 0; at < part.size(); at += period) {
            const std::size_t length = std::min<std::size_t>(period, part.size() - at);
            if (std::ranges::equal(part.subspan(at, length), std::span(cycle).first(length))) continue;
            fail("wrong result on rank " + std::to_string(place_.rank) + " at " + std::to_string(input_.size_bytes()) +
                 " bytes");
        }
    }

    void check_blocks(std::size_t offset) const {
        for (int rank = 0; rank < place_.ranks; ++rank) {
            check(out.subspan(rank * share_, share_), cycle_of(rank, rank + 1), offset);
        }
    }

    bool fresh_;
    Place place_;
    std::span<T> input_;
    std::span<T> output_;
    std::size_t share_;
    int root_ = 0;
    int tag_ = 0;
};

}  // namespace comparison
