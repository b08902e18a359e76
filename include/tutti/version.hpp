#pragma once

#include <tutti/export.hpp>

#include <string_view>

// The version of these headers.
#define TUTTI_VERSION_MAJOR 1
#define TUTTI_VERSION_MINOR 1
#define TUTTI_VERSION_PATCH 0

namespace tutti {

/// The version of the library that the program has loaded, as "major.minor.patch".
TUTTI_API std::string_view version() noexcept;

}  // namespace tutti
