#pragma once

#include <tutti/element.hpp>

namespace tutti::detail {

constexpr bool is_floating(ElementType type) noexcept { return traits_of(type).is_floating; }

}  // namespace tutti::detail
