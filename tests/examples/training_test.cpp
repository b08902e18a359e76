#include "fixtures.hpp"

#include "common/flags.hpp"

#include <doctest/doctest.h>

#include <algorithm>
#include <cmath>
#include <cstring>

namespace example::test {
namespace {

struct Trained {
    std::vector<float> weights;
    std::string last_line;
};

/// The model is small, so that rounding is unlikely to move any ReLU's input across zero.
Trained train(const DataFolder& folder, int ranks, int steps, int batch, int seed = 1) {
    using std::to_string;
    const Outcome outcome = run_train(
        ranks, {"--data", folder.path(), "--hidden", "16,12", "--learning-rate", "0.02", "--steps", to_string(steps),
                "--batch", to_string(batch), "--seed", to_string(seed), "--save", folder / "weights"});
    REQUIRE_MESSAGE(outcome.status == 0, outcome.text());
    const std::string bytes = read_file(folder / "weights");
    std::filesystem::remove(folder / "weights");

    Trained trained{.weights = std::vector<float>(21 * 16 + 17 * 12 + 13 * 10), .last_line = outcome.lines.back()};
    REQUIRE(bytes.size() == trained.weights.size() * sizeof(float));
    std::memcpy(trained.weights.data(), bytes.data(), bytes.size());
    return trained;
}

/// Euclidean, so a NaN anywhere shows.
double distance(const Trained& a, const Trained& b) {
    double sum = 0;
    for (std::size_t i = 0; i < a.weights.size(); ++i) sum += std::pow(a.weights[i] - b.weights[i], 2);
    return std::sqrt(sum);
}

}  // namespace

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
        CHECK(together.last_line == alone.last_line);
    }
}

TEST_CASE("plain and gzipped files give the same weights") {
    const DataFolder folder;
    const Trained plain = train(folder, 2, 10, 32);
    for (const char* name : {training_images, training_labels, test_images, test_labels}) folder.gzip(name);
    const Trained gzipped = train(folder, 2, 10, 32);
    CHECK(distance(gzipped, plain) == 0);
    CHECK(gzipped.last_line == plain.last_line);
}

TEST_CASE("another seed gives other weights") {
    const DataFolder folder;
    CHECK(distance(train(folder, 1, 1, 32, 1), train(folder, 1, 1, 32, 2)) > 1);
}

TEST_CASE("three epochs of Fashion-MNIST on two ranks reach an accuracy of 0.86" *
          doctest::skip(!std::filesystem::exists(Flags().data))) {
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
