#pragma once

#include <nlohmann/json.hpp>

#include <optional>
#include <string_view>

namespace tutti::detail {

/// Nothing unless `bytes` are one MessagePack value, nested no deeper than tutti's own are.
std::optional<nlohmann::json> read_msgpack(std::string_view bytes);

}  // namespace tutti::detail
