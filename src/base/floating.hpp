#pragma once

#include <tutti/element.hpp>

namespace tutti::detail {

constexpr bool is_floating(ElementType type) noexcept {
    return type >= ElementType::float16 && type <= ElementType::float64;
}

}  // namespace tutti::detail
