#pragma once

#include <tutti/train/classifier.hpp>

#include "train/common/agreement.hpp"

namespace tutti::train::classification {

/// Returns the options if each is in range.
ClassifierOptions checked(const ClassifierOptions& options);

detail::NamedValues named_values_of(const ClassifierOptions& options);

/// What is wrong with a member's arguments, in words that follow "rank 3 ", or nothing.
std::string find_bad_batch(const ClassifierOptions& options, std::size_t features,
                           std::span<const std::int64_t> labels);
std::string find_bad_gradient(std::string_view name, std::size_t given, std::size_t needed);

}  // namespace tutti::train::classification
