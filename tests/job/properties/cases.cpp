#include "job/properties/cases.hpp"

#include <algorithm>
#include <numeric>

#include "job/properties/values.hpp"

namespace tutti::test {

namespace {

using enum detail::Collective;

constexpr std::size_t largest_edge = 4 << 20;

bool moves_blocks(const Operation& operation) { return operation.collective > reduce_scatter; }

RootReductionOptions draw_options(Random& random, const Operation& operation, int members) {
    RootReductionOptions options{.root = random.below(members)};
    if (!operation.reduces()) return options;
    if (!random.one_in(4)) options.op = static_cast<Op>(random.below(static_cast<int>(Op::bit_xor) + 1));
    if (options.op == Op::average && operation.collective == exclusive_scan) options.op = Op::sum;
    if (options.op >= Op::bit_and) return options;
    if (random.one_in(4)) options.prescale = random.pick({0.5, -2.0, 0.25});  // others would make the order matter
    if (random.one_in(4)) options.postscale = random.pick({0.5, -3.0, 0.1, 0.0});
    return options;
}

bool suits(ElementType type, const Case& call, Size size) {
    if (!call.operation.reduces()) return true;
    if (call.combines) return type == ElementType::opaque;
    const RootReductionOptions& options = call.options;
    const bool is_scaled = options.prescale != 1 || options.postscale != 1;
    if (is_real(type)) return options.op < Op::bit_and;
    if (detail::is_complex(type)) return options.op <= Op::product;
    if (type == ElementType::boolean) return options.op != Op::average && !is_scaled;
    if (is_scaled && size.bytes > 32 << 10) return false;  // scaling integers is slow
    return type != ElementType::opaque;
}

ElementType draw_type(Random& random, const Case& call, Size size) {
    for (;;) {
        const int index = random.below(static_cast<int>(ElementType::opaque) + 4);  // opaque comes more often
        const ElementType type = std::min(static_cast<ElementType>(index), ElementType::opaque);
        if (suits(type, call, size)) return type;
    }
}

std::size_t count_for(const Case& call, ElementType type, Size size) {
    const std::size_t members = call.members.size();
    std::size_t count = size.bytes / element_size(type);
    if (moves_blocks(call.operation) && !size.per_block) count /= members;
    if (!moves_blocks(call.operation) && size.per_block) count *= members;
    return count == 0 && size.excess < 0 ? 0 : count + size.excess;
}

/// Nothing, fewer than the ranks, primes, and some edges.
Size draw_size(Random& random) {
    if (random.one_in(2)) return {.excess = random.pick({0, 0, 1, 1, 2, 3, 4, 7, 13, 97, 251, 1021, 4099, 10'007})};
    return {std::size_t{1} << random.below(17), random.below(3) - 1, random.one_in(2)};
}

Item draw_item(Random& random, const Case& call, ElementType type, Size size) {
    Item item{.type = type, .rows = count_for(call, type, size), .skew = random.below(4U), .seed = random.bits()};
    const int in_place_of_two = random.below(3);  // on no member, on some, or on all
    for (int rank = 0; rank < call.size(); ++rank) item.in_place.push_back(random.below(2) < in_place_of_two);
    return item;
}

void give_shape(Random& random, Item& item) {
    using Extents = std::vector<std::size_t>;
    item.row_shape = random.pick<Extents>({{}, {1}, {3}, {7}, {2, 5}, {64}, {1031}, {3, 1, 2, 1, 1, 2, 1}, {4, 0}});
    item.rows =
        std::max(item.rows / std::max<std::size_t>(item.row_length(), 1), std::min(item.rows, random.below(8UL)));
}

/// Often enough buffers of one type and size to fill a batch, with others of any type and size between them.
std::vector<Item> draw_group(Random& random, const Case& call, Size size) {
    const ElementType type = draw_type(random, call, size);
    const std::size_t bytes = size.bytes * (size.per_block ? call.members.size() : 1);
    const std::size_t most = std::max<std::size_t>((largest_edge + largest_edge / 4) / (bytes + 1), 1);
    std::vector<Item> items;
    for (std::size_t alike = std::min(random.pick({0UL, 1UL, 2UL, 8UL, 9UL, 10UL, 17UL}), most); alike > 0; --alike) {
        items.push_back(draw_item(random, call, type, size));
        if (!random.one_in(3)) continue;
        const ElementType other = random.one_in(2) ? type : draw_type(random, call, size);
        items.push_back(draw_item(random, call, other, draw_size(random)));
    }
    return items;
}

/// Parts are empty, tiny, of any size up to `rows`, or all of it.
std::vector<std::vector<std::size_t>> draw_splits(Random& random, const Case& call, std::size_t rows) {
    const int empty_of_four = random.below(4);
    const auto draw_part = [&]() -> std::size_t {
        if (random.below(4) < empty_of_four) return 0;
        return random.pick({std::min<std::size_t>(rows, 1), random.below(rows + 1), rows, rows});
    };
    const bool gathers = call.operation.collective == allgather || call.operation.collective == gather;
    std::vector<std::vector<std::size_t>> splits;
    for (int from = 0; from < call.size(); ++from) {
        splits.emplace_back(call.members.size(), draw_part());
        if (!gathers) std::ranges::generate(splits.back(), draw_part);
        if (call.operation.collective == reduce_scatter) splits.back() = splits.front();
    }
    return splits;
}

std::vector<int> draw_members(Random& random, int world_size) {
    std::vector<int> members = ranks_below(world_size);
    for (int last = random.one_in(3) ? world_size - 1 : 0; last > 0; --last)
        std::swap(members[last], members[random.below(last + 1)]);
    if (random.one_in(3)) return members;
    for (int dropped = random.below(world_size); dropped > 0; --dropped) {
        members.erase(members.begin() + random.below(std::ssize(members)));
    }
    return members;
}

template <class Range>
std::string listed(const Range& values) {
    std::string text;
    for (const auto value : values) text += (text.empty() ? "" : ",") + std::to_string(value);
    return "{" + text + "}";
}

}  // namespace

bool Operation::reduces() const { return is_reduction(collective); }

std::vector<std::string> algorithm_names() {
    std::vector<std::string> names{"auto"};
    for (const detail::Algorithm& algorithm : detail::algorithms()) {
        if (std::ranges::count(names, algorithm.name) == 0) names.emplace_back(algorithm.name);
    }
    return names;
}

std::vector<Operation> operations_under(std::string_view algorithm) {
    std::vector<Operation> operations{
        {"barrier", barrier},
        {"broadcast", broadcast},
        {"allreduce", allreduce},
        {"reduce", reduce},
        {"reduce_scatter", reduce_scatter},
        {"scan", scan},
        {"exclusive_scan", exclusive_scan},
        {"allgather", allgather},
        {"gather", gather},
        {"scatter", scatter},
        {"alltoall", alltoall},
        {"allgather_ragged", allgather, Variant::ragged},
        {"allgather_ragged into a buffer", allgather, Variant::ragged_into},
        {"alltoall_ragged", alltoall, Variant::ragged},
        {"alltoall_ragged into a buffer", alltoall, Variant::ragged_into},
        {"gather_ragged", gather, Variant::ragged},
        {"gather_ragged into a buffer", gather, Variant::ragged_into},
        {"scatter_ragged", scatter, Variant::ragged},
        {"scatter_ragged into a buffer", scatter, Variant::ragged_into},
        {"reduce_scatter_ragged", reduce_scatter, Variant::ragged_into},
        {"allreduce_grouped", allreduce, Variant::grouped},
        {"reduce_scatter_grouped", reduce_scatter, Variant::grouped},
        {"allgather_grouped", allgather, Variant::grouped},
    };
    std::erase_if(operations, [&](const Operation& operation) {
        return algorithm != "auto" && detail::find_algorithm(operation.collective, algorithm) == nullptr;
    });
    return operations;
}

std::size_t Item::row_length() const {
    return row_shape ? std::accumulate(row_shape->begin(), row_shape->end(), std::size_t{1}, std::multiplies{}) : 1;
}

std::size_t Item::row_bytes() const { return row_length() * element_size(type); }

std::vector<Size> edge_sizes() {
    std::vector<Size> sizes;
    for (std::size_t bytes = 1; bytes <= largest_edge; bytes *= 2) {
        for (const int excess : {-1, 0, 1}) sizes.insert(sizes.end(), {{bytes, excess, false}, {bytes, excess, true}});
    }
    return sizes;
}

Case draw_case(Random& random, const Operation& operation, std::vector<int> members, Size size) {
    Case call{operation, std::move(members)};
    call.options = draw_options(random, operation, call.size());
    call.combines = operation.reduces() && operation.variant != Variant::grouped && random.one_in(3);
    const bool takes_parts = operation.variant == Variant::plain && is_in_blocks(operation.collective);
    for (int rank = 0; rank < call.size(); ++rank) call.in_parts[rank] = takes_parts && random.one_in(3);
    if (operation.variant == Variant::grouped) {
        call.items = draw_group(random, call, size);
    } else if (operation.collective != barrier) {
        call.items = {draw_item(random, call, draw_type(random, call, size), size)};
    }
    if (operation.is_ragged()) call.splits = draw_splits(random, call, call.items.front().rows);
    return call;
}

Case draw_case(Random& random, const Operation& operation, int world_size) {
    const Size size = random.one_in(40) ? Size{.bytes = random.below(largest_edge)} : draw_size(random);
    Case call = draw_case(random, operation, draw_members(random, world_size), size);
    for (Item& item : call.items) {
        if (random.one_in(2)) give_shape(random, item);
    }
    if (operation.is_ragged()) call.splits = draw_splits(random, call, call.items.front().rows);
    return call;
}

std::vector<int> ranks_below(int size) {
    std::vector<int> ranks(size);
    std::iota(ranks.begin(), ranks.end(), 0);
    return ranks;
}

std::string describe(const Case& call) {
    using std::to_string;
    const RootReductionOptions& options = call.options;
    std::string text = std::string(call.operation.name) + " on " + listed(call.members);
    text += ", root " + to_string(options.root);
    text += ", in parts " + listed(call.in_parts);
    if (call.combines) {
        text += ", by a combine";
    } else if (call.operation.reduces()) {
        text += ", op " + std::string(name_of(options.op)) + ", prescale " + to_string(options.prescale) +
                ", postscale " + to_string(options.postscale);
    }
    for (const auto& row : call.splits) text += "\n  splits " + listed(row);
    for (const Item& item : call.items) {
        text += "\n  " + std::string(name_of(item.type));
        if (call.splits.empty()) text += ", " + to_string(item.rows) + " rows";
        if (item.row_shape) text += ", row shape " + listed(*item.row_shape);
        text += ", in place " + listed(item.in_place) + ", skew " + to_string(item.skew);
    }
    return text;
}

}  // namespace tutti::test
