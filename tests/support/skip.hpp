#pragma once

namespace tutti::test {

/// Why the running test case was skipped, or null.
inline const char* skip_reason = nullptr;

}  // namespace tutti::test

/// Ends a test case that cannot run in this job or on this machine, and counts it as skipped. The condition must be the
/// same on every rank. A rank that merely has no further part in a case returns in the ordinary way.
#define SKIP_IF(...)                                   \
    do {                                               \
        if (__VA_ARGS__) {                             \
            ::tutti::test::skip_reason = #__VA_ARGS__; \
            return;                                    \
        }                                              \
    } while (false)
