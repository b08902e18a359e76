// The names of a save's files. They begin with a stem that no other save has.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

#include "train/checkpoint/manifest.hpp"

namespace tutti::detail::checkpoint {

std::string new_stem(std::int64_t step);

std::string draft_name(std::string_view stem);
std::string data_file_name(std::string_view stem, std::size_t rank);

/// Gives nothing unless some save could have given a file this name.
std::optional<std::string> stem_of(std::string_view name);

/// Tells a checkpoint from all that have other contents. It is the stem of its files if tutti wrote them, so every
/// member knows it before the checkpoint is in place.
std::string identity_of(const Manifest& manifest);

/// That of a checkpoint without tensors, which has no files.
std::string identity_of_step(std::int64_t step);

}  // namespace tutti::detail::checkpoint
