// doctest's own code, and a run that fails if the filters leave no test case. For the one file that has `main`.
#pragma once

#define DOCTEST_CONFIG_IMPLEMENT
#include <doctest/doctest.h>

#include <cstdio>

namespace tutti::test {

struct CaseCounter final : doctest::IReporter {
    explicit CaseCounter(const doctest::ContextOptions& /*options*/) {}

    void test_case_start(const doctest::TestCaseData& /*test*/) override { ++started; }

    void report_query(const doctest::QueryData& /*query*/) override {}
    void test_run_start() override {}
    void test_run_end(const doctest::TestRunStats& /*stats*/) override {}
    void test_case_reenter(const doctest::TestCaseData& /*test*/) override {}
    void test_case_end(const doctest::CurrentTestCaseStats& /*stats*/) override {}
    void test_case_exception(const doctest::TestCaseException& /*exception*/) override {}
    void subcase_start(const doctest::SubcaseSignature& /*subcase*/) override {}
    void subcase_end() override {}
    void log_assert(const doctest::AssertData& /*assertion*/) override {}
    void log_message(const doctest::MessageData& /*message*/) override {}
    void test_case_skipped(const doctest::TestCaseData& /*test*/) override {}

    static inline int started = 0;
};

inline int run_tests(doctest::Context& context) {
    doctest::registerReporter<CaseCounter>("case counter", 0, false);
    const int status = context.run();
    if (context.shouldExit() || CaseCounter::started > 0) return status;
    std::fputs("no test case passes the filters\n", stderr);
    return 1;
}

}  // namespace tutti::test
