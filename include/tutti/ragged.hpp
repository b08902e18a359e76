#pragma once

#include <tutti/detail/language.hpp>

#include <cstddef>
#include <vector>

namespace tutti {

/// What an operation received in parts of unequal size.
template <class T>
struct Ragged {
    std::vector<T> values;            ///< The parts, in rank order. Bytes, if the input's element type was erased.
    std::vector<std::size_t> counts;  ///< How many elements came from each rank; rows, if the input had a shape.
};

}  // namespace tutti
