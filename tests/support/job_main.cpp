// The main of tests that run on every rank of a job. A failed check on any rank fails that rank, and so the job.
#include <cstdlib>

#include "support/run_tests.hpp"

int main(int argc, char** argv) {
    ::setenv("TUTTI_TIMEOUT", "60s", 0);  // a test that hangs says where
    doctest::Context context(argc, argv);
    context.setOption("minimal", true);
    return tutti::test::run_tests(context);
}
