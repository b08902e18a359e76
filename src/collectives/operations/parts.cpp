// Collectives that are given a buffer for each rank. They send the same messages as with one long buffer.
#include "collectives/operations/families.hpp"

#include <algorithm>
#include <tuple>
#include <vector>

#include "collectives/operations/block_table.hpp"
#include "collectives/operations/checks.hpp"

namespace tutti::detail {

namespace {

using Views = std::span<const View>;

/// Checks what the buffers of a list must have in common, and returns their rows in all.
std::size_t checked_rows(Views parts, std::string_view role, int size) {
    if (std::ssize(parts) != size)
        refuse("passed a list of {} {} buffers, but the set has {} members", parts.size(), role, size);
    const auto row_of = [](const View& part) {
        return part.shape != nullptr ? part.shape->extents().subspan(1) : std::span<const std::size_t>();
    };
    std::size_t rows = 0;
    for (const View& part : parts) {
        check_buffer(part, role);
        checked_total(part, size);
        if (!std::ranges::equal(row_of(part), row_of(parts.front())))
            refuse("passed a list of {} buffers whose rows differ in shape", role);
        if (part.on_device != parts.front().on_device)
            refuse("passed a list of {} buffers of which only some are on a device", role);
        rows += rows_of(part).count;
    }
    return rows;
}

/// Each of `parts` must be the counterpart of `known` for its block.
void check_parts(const View& known, Views parts, std::string_view role, const Blocks& blocks) {
    for (int rank = 0; rank < std::ssize(parts); ++rank)
        check_counterpart(known, parts[rank], fmt::format("{} for rank {}", role, rank), blocks.count(rank));
}

/// No output may overlap another buffer, unless that is the input for the same block and the very same memory. Returns
/// whether there is such a pair. A side that has a single buffer has the block `own`.
bool check_overlaps(Views inputs, Views outputs, int own) {
    std::vector<UsedRange> ranges;
    for (const bool is_written : {false, true}) {
        const Views side = is_written ? outputs : inputs;
        for (std::size_t index = 0; index < side.size(); ++index) {
            const std::size_t block = side.size() == 1 ? static_cast<std::size_t>(own) : index;
            if (side[index].count > 0) ranges.push_back({addresses_of(side[index]), block, is_written});
        }
    }
    std::ranges::sort(ranges, {},
                      [](const UsedRange& range) { return std::tuple(range.begin, range.is_written, range.index); });

    bool is_in_place = false;
    std::vector<UsedRange> open;  // those that reach beyond the start of the present one
    for (const UsedRange& range : ranges) {
        std::erase_if(open, [&](const UsedRange& earlier) { return !earlier.overlaps(range); });
        for (const UsedRange& earlier : open) {
            if (!earlier.is_written && !range.is_written) continue;
            if (earlier.index != range.index || earlier.begin != range.begin) {
                refuse("passed buffers for ranks {} and {} that overlap; keep them apart, or exactly in place",
                       std::min(earlier.index, range.index), std::max(earlier.index, range.index));
            }
            is_in_place = true;
        }
        open.push_back(range);
    }
    return is_in_place;
}

class PartsOperation final : public MultiStepOperation {
public:
    PartsOperation(const Call& call, const Membership& membership) {
        const Collective collective = traits_of(call.kind).collective;
        const std::optional<Views>& inputs = call.more->input_parts;
        const std::optional<Views>& outputs = call.more->output_parts;
        const Blocks blocks = checked_blocks(call, collective, membership);
        arguments =
            block_arguments(collective, {nullptr, nullptr, call.input.element_size}, blocks, membership, call.root);
        arguments.in_place = check_overlaps(inputs.value_or(Views(&call.input, 1)),
                                            outputs.value_or(Views(&call.output, 1)), membership.rank);
        describe(arguments.input, call.input, inputs, input_table_);
        describe(arguments.output, call.output, outputs, output_table_);
        if (!inputs) arguments.input.blocks = arguments.output.blocks;  // whose offsets keep it from a cached plan
    }

    Coroutine run(StepRunner& lane) override { co_await lane.run(arguments); }

    CollectiveArguments arguments;

private:
    /// The blocks that one long buffer would have.
    static Blocks checked_blocks(const Call& call, Collective collective, const Membership& membership) {
        const int size = membership.size();
        const Views inputs = call.more->input_parts.value_or(Views());
        const Views outputs = call.more->output_parts.value_or(Views());
        const std::size_t rows = call.more->input_parts ? checked_rows(inputs, "input", size) : 0;
        if (call.more->output_parts) checked_rows(outputs, "output", size);

        const bool scatters = collective == Collective::scatter;
        const View& known = scatters ? call.output : call.input;
        check_buffer(known, scatters ? "output" : "input");
        Blocks blocks{.each = known.count};
        if (collective == Collective::reduce_scatter) {
            blocks = Blocks::even(rows, size, rows_of(known).length);
            check_counterpart(known, call.output, "output", blocks.count(membership.rank));
        }
        check_parts(known, inputs, "input", blocks);
        check_parts(known, outputs, "output", blocks);
        return blocks;
    }

    static void describe(CollectiveArguments::Side& side, const View& single, const std::optional<Views>& parts,
                         BlockTable& table) {
        side.data = static_cast<std::byte*>(const_cast<void*>(single.data));
        if (!parts) return;
        std::vector<BlockTable::Block> blocks;
        for (const View& part : *parts) blocks.push_back({part.data, part.count});
        side = table.assign(blocks);
    }

    BlockTable input_table_;
    BlockTable output_table_;
};

}  // namespace

std::unique_ptr<MultiStepOperation> in_parts(const Call& call, const Membership& membership,
                                             CollectiveArguments& arguments) {
    auto operation = std::make_unique<PartsOperation>(call, membership);
    arguments = operation->arguments;
    return operation;
}

}  // namespace tutti::detail
