// doctest's own code, and a run that fails if the filters leave no test case. For the one file that has `main`.
#pragma once

#define DOCTEST_CONFIG_IMPLEMENT
#include <doctest/doctest.h>

#include <cstdio>

namespace tutti::test {

inline int run_tests(doctest::Context& context) {
    const int status = context.run();
    if (context.shouldExit() || doctest::detail::g_cs->numTestCasesPassingFilters > 0) return status;
    std::fputs("no test case passes the filters\n", stderr);
    return 1;
}

}  // namespace tutti::test
