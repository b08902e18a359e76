#pragma once

#include <tutti/detail/language.hpp>

/// Marks what the shared library exports.
#define TUTTI_API [[gnu::visibility("default")]]
