// Every public header includes this before anything else, directly or through its first include.
#pragma once

#if __cplusplus < 202002L
#error "tutti needs C++20: compile with -std=c++20"
// Only a missing file ends the compilation, which would otherwise bury that line under hundreds of errors.
#include <stopping here, since tutti needs C++20>
#endif
