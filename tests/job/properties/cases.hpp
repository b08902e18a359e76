// A case is one call as all its members make it. Every rank draws the same cases from the seed.
#pragma once

#include <tutti/element.hpp>
#include <tutti/options.hpp>

#include <optional>
#include <string>
#include <vector>

#include "collectives/algorithms/algorithms.hpp"
#include "job/properties/random.hpp"

namespace tutti::test {

/// Which overload is called.
enum class Variant : std::uint8_t { plain, ragged, ragged_into, grouped };

struct Operation {
    std::string_view name;
    detail::Collective collective;
    Variant variant = Variant::plain;

    bool reduces() const;
    bool is_ragged() const { return variant == Variant::ragged || variant == Variant::ragged_into; }
};

/// "auto", and every name in the table of algorithms.
std::vector<std::string> algorithm_names();

/// Those that `algorithm` has a say in.
std::vector<Operation> operations_under(std::string_view algorithm);

/// An input and its output.
struct Item {
    ElementType type = ElementType::opaque;
    std::size_t rows = 0;  ///< Of a block if the operation moves blocks, else of the whole input. Unused if ragged.
    std::optional<std::vector<std::size_t>> row_shape{};  ///< The extents after the first, if there is a shape.
    std::vector<bool> in_place{};                         ///< For each member.
    std::size_t skew = 0;                                 ///< In elements, from an aligned address.
    std::uint64_t seed = 0;                               ///< Of the values.

    std::size_t row_length() const;
    std::size_t row_bytes() const;
};

struct Case {
    Operation operation;
    std::vector<int> members;  ///< World ranks, in the set's order.
    RootReductionOptions options{};
    std::vector<Item> items{};                       ///< One, unless the operation is grouped.
    std::vector<std::vector<std::size_t>> splits{};  ///< If ragged, the rows that go `[from][to]`.
    bool combines = false;                           ///< `compose_triples` takes the place of the op.
    std::vector<bool> in_parts =
        std::vector<bool>(members.size());  ///< For each member, whether it passes a buffer for each rank.

    int size() const { return static_cast<int>(members.size()); }
};

/// As many elements as fit in `bytes`, and `excess` more.
struct Size {
    std::size_t bytes = 0;
    int excess = 0;
    bool per_block = false;  ///< Whether `bytes` is for each member's block, or for the whole buffer.
};

/// Each power of two up to 4 MiB and its neighbours, per buffer and per block. The thresholds of algorithms, frames,
/// segments and batches are among them, however they are tuned.
std::vector<Size> edge_sizes();

/// A case of this size, without a shape. The rest is random.
Case draw_case(Random& random, const Operation& operation, std::vector<int> members, Size size);

/// A case on any subset of the world in any order, mostly small, and often with a shape.
Case draw_case(Random& random, const Operation& operation, int world_size);

std::vector<int> ranks_below(int size);

std::string describe(const Case& call);

}  // namespace tutti::test
