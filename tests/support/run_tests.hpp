// doctest's own code, and the report of each case's result. For the one file that has `main`.
#pragma once

#define DOCTEST_CONFIG_IMPLEMENT
#include <doctest/doctest.h>

#include <cstdio>
#include <cstdlib>
#include <cstring>

#include "support/skip.hpp"

namespace tutti::test {

/// Prints a line for each case in the form of TAP, which scripts/count-results reads. In a job, rank 0 reports every
/// case, and the other ranks only their failures.
class CaseReporter final : public doctest::IReporter {
public:
    explicit CaseReporter(const doctest::ContextOptions& /*options*/) {
        const char* rank = std::getenv("TUTTI_RANK");
        reports_all_ = rank == nullptr || std::strcmp(rank, "0") == 0;
    }

    void test_case_start(const doctest::TestCaseData& test) override {
        has_run_any = true;
        running_ = &test;
        skip_reason = nullptr;
    }

    void test_case_end(const doctest::CurrentTestCaseStats& stats) override {
        const bool has_failed = stats.failure_flags != 0;
        if (!has_failed && !reports_all_) return;
        const char* file = running_->m_file.c_str();
        const char* folder = std::strstr(file, "tests/");
        std::printf("%s - %s: %s", has_failed ? "not ok" : "ok", folder == nullptr ? file : folder, running_->m_name);
        if (!has_failed && skip_reason != nullptr) std::printf(" # SKIP %s", skip_reason);
        std::puts("");
        std::fflush(stdout);  // or a child that a later case forks would print it again
    }

    void report_query(const doctest::QueryData& /*query*/) override {}
    void test_run_start() override {}
    void test_run_end(const doctest::TestRunStats& /*stats*/) override {}
    void test_case_reenter(const doctest::TestCaseData& /*test*/) override {}
    void test_case_exception(const doctest::TestCaseException& /*exception*/) override {}
    void subcase_start(const doctest::SubcaseSignature& /*subcase*/) override {}
    void subcase_end() override {}
    void log_assert(const doctest::AssertData& /*assertion*/) override {}
    void log_message(const doctest::MessageData& /*message*/) override {}
    void test_case_skipped(const doctest::TestCaseData& /*test*/) override {}

    static inline bool has_run_any = false;

private:
    bool reports_all_;
    const doctest::TestCaseData* running_ = nullptr;
};

/// Returns the program's exit status. A run fails if its filters leave no test case.
inline int run_tests(doctest::Context& context) {
    doctest::registerReporter<CaseReporter>("cases", 0, false);
    const int status = context.run();
    if (context.shouldExit() || CaseReporter::has_run_any) return status;
    std::fputs("no test case passes the filters\n", stderr);
    return 1;
}

}  // namespace tutti::test
