#pragma once

#include <cstddef>
#include <cstdint>
#include <span>
#include <vector>

#include "collectives/engine/arguments.hpp"

namespace tutti::detail {

/// One side of a collective whose blocks are separate buffers. It owns the tables that the side points to.
class BlockTable {
public:
    struct Block {
        const void* data = nullptr;
        std::size_t count = 0;
    };

    /// `blocks` has one for each rank.
    CollectiveArguments::Side assign(std::span<const Block> blocks) {
        const auto address = [](const void* data) { return reinterpret_cast<std::uintptr_t>(data); };
        const void* lowest = nullptr;
        for (const Block& block : blocks) {
            if (block.count > 0 && (lowest == nullptr || address(block.data) < address(lowest))) lowest = block.data;
        }
        offsets_.assign(1, 0);
        places_.clear();
        for (const Block& block : blocks) {
            offsets_.push_back(offsets_.back() + block.count);
            places_.push_back(block.count > 0 ? address(block.data) - address(lowest) : 0);
        }
        return {.data = static_cast<std::byte*>(const_cast<void*>(lowest)),
                .blocks = {.offsets = offsets_.data()},
                .places = places_.data()};
    }

private:
    std::vector<std::size_t> offsets_;
    std::vector<std::size_t> places_;
};

}  // namespace tutti::detail
