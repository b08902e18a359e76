#include <tutti/version.hpp>

#include "base/text.hpp"

namespace tutti {

std::string_view version() noexcept {
    static const std::string text =
        fmt::format("{}.{}.{}", TUTTI_VERSION_MAJOR, TUTTI_VERSION_MINOR, TUTTI_VERSION_PATCH);
    return text;
}

}  // namespace tutti
