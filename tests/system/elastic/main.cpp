#include <cstdlib>
#include <string_view>

#include "support/run_tests.hpp"
#include "system/elastic/training_rank.hpp"

int main(int argc, char** argv) {
    if (argc > 2 && argv[1] == std::string_view("rank"))
        return tutti::test::run_training_rank(argv[2], {argv + 3, argv + argc});
    ::setenv("TUTTI_TIMEOUT", "100s", 0);  // a job that hangs says where
    doctest::Context context(argc, argv);
    return tutti::test::run_tests(context);
}
