#include "support/run_tests.hpp"

int main(int argc, char** argv) {
    doctest::Context context(argc, argv);
    return tutti::test::run_tests(context);
}
