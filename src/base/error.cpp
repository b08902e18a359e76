#include <tutti/error.hpp>
#include <tutti/shape.hpp>

#include <memory>
#include <utility>

#include "base/ranks.hpp"
#include "base/text.hpp"

namespace tutti {

Error::Error(Errc code, const std::string& message, std::vector<int> ranks)
    : std::runtime_error(message),
      code_(code),
      ranks_(std::make_shared<std::vector<int>>(detail::ascending(std::move(ranks)))) {}

void Shape::refuse(std::size_t dimensions) {
    throw Error(Errc::invalid_argument, fmt::format("a shape has 1 to {} extents, not {}", max_dimensions, dimensions));
}

}  // namespace tutti
