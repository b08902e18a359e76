#include "trained.hpp"

#include "common/flags.hpp"

#include <doctest/doctest.h>

#include <algorithm>
#include <cstring>
#include "support/skip.hpp"

namespace example::test {

TEST_CASE("hello prints the sum of the ranks on every rank") {
    Outcome outcome = run_hello(3);
    std::ranges::sort(outcome.lines);
    CHECK(outcome.status == 0);
    CHECK(outcome.text() ==
          "hello from rank 0 of 3: the ranks add up to 3\n"
          "hello from rank 1 of 3: the ranks add up to 3\n"
          "hello from rank 2 of 3: the ranks add up to 3\n");
}

TEST_CASE("1, 2 and 3 ranks reach the same weights, within rounding") {
    int batch = 0;
    SUBCASE("when the batch does not divide by the ranks") { batch = 35; }
    SUBCASE("when a rank gets no sample") { batch = 2; }

    const DataFolder folder;
    const Trained alone = train(folder, 1, 20, batch);
    REQUIRE(distance(alone, train(folder, 1, 0, batch)) > 0.1);
    for (const int ranks : {2, 3}) {
        CAPTURE(ranks);
        const Trained together = train(folder, ranks, 20, batch);
        CHECK(distance(together, alone) < 1e-4);
        CHECK(together.last_line() == alone.last_line());
    }
}

TEST_CASE("plain and gzipped files give the same weights") {
    const DataFolder folder;
    const Trained plain = train(folder, 2, 10, 32);
    for (const char* name : {training_images, training_labels, test_images, test_labels}) folder.gzip(name);
    const Trained gzipped = train(folder, 2, 10, 32);
    CHECK(distance(gzipped, plain) == 0);
    CHECK(gzipped.last_line() == plain.last_line());
}

TEST_CASE("another seed gives other weights") {
    const DataFolder folder;
    CHECK(distance(train(folder, 1, 1, 32, {"--seed", "1"}), train(folder, 1, 1, 32, {"--seed", "2"})) > 1);
}

TEST_CASE("three epochs of Fashion-MNIST on two ranks reach an accuracy of 0.86") {
    SKIP_IF(!std::filesystem::exists(Flags().data));
    const Outcome outcome = run_train(2, {"--epochs", "3"});
    INFO(outcome.text());
    REQUIRE(outcome.status == 0);
    CHECK(outcome.count_lines_with("samples/s") == 3);
    const std::string& last = outcome.lines.back();
    REQUIRE(last.starts_with("test accuracy 0."));
    CHECK(last.size() == std::strlen("test accuracy 0.xxxx"));
    CHECK(std::stod(last.substr(last.rfind(' '))) >= 0.86);
}

}  // namespace example::test
