#pragma once

/// Marks what the shared library exports.
#define TUTTI_API [[gnu::visibility("default")]]
