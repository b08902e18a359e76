// The reference: what each operation means, worked out on one rank from every member's input.
#pragma once

#include "job/properties/cases.hpp"
#include "job/properties/contents.hpp"

namespace tutti::test {

/// One member's view of one item.
struct Expectation {
    std::size_t rows = 0;  ///< Of the buffer that takes the shape.
    Contents input{};
    Contents output{};
    std::size_t own_offset = 0;  ///< In place, where the smaller of the two lies in the larger.
    bool keeps_output = false;   ///< The call does not write it.
};

Expectation expectation_of(const Case& call, const Item& item, int rank);

}  // namespace tutti::test
