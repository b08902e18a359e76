#include "fixtures.hpp"

#include <doctest/doctest.h>

namespace example::test {
namespace {

namespace fs = std::filesystem;

/// Checks that a job of three ranks fails before it trains, with one message that names `culprit` and its `problem`.
void check_refusal(const std::vector<std::string>& flags, const std::string& culprit, const std::string& problem) {
    const Outcome outcome = run_train(3, flags);
    INFO(outcome.text());
    CHECK((outcome.status == 1 || outcome.status == 2));
    CHECK(outcome.count_lines_with(culprit) == 1);
    CHECK(outcome.count_lines_with(culprit + ": " + problem) == 1);
    CHECK(outcome.count_lines_with("samples/s") == 0);
    CHECK(outcome.count_lines_with("error") <= 1);
}

void check_refusal(const DataFolder& folder, const fs::path& file, const std::string& problem) {
    check_refusal({"--data", folder.path()}, file, problem);
}

}  // namespace

TEST_CASE("a bad data file ends the job with one message that names it") {
    const DataFolder folder;
    const fs::path images = folder / training_images;
    const fs::path labels = folder / test_labels;

    SUBCASE("missing") {
        fs::remove(labels);
        check_refusal(folder, labels, "is missing");
    }
    SUBCASE("in a folder that is missing") {
        check_refusal({"--data", folder / "nowhere"}, folder / "nowhere" / training_images, "is missing");
    }
    SUBCASE("a folder") {
        fs::remove(labels);
        fs::create_directory(labels);
        check_refusal(folder, labels, "cannot be read");
    }
    SUBCASE("of no bytes") {
        write_file(images, "");
        check_refusal(folder, images, "is truncated: it ends inside its header");
    }
    SUBCASE("a byte short") {
        fs::resize_file(images, fs::file_size(images) - 1);
        check_refusal(folder, images, "is truncated: it holds 3999 of the 4000 values");
    }
    SUBCASE("a byte long") {
        fs::resize_file(images, fs::file_size(images) + 1);
        check_refusal(folder, images, "holds more than the 4000 values");
    }
    SUBCASE("gzipped and cut in half") {
        const fs::path packed = folder.gzip(training_images);
        fs::resize_file(packed, fs::file_size(packed) / 2);
        check_refusal(folder, packed, "is truncated");
    }
    SUBCASE("gzipped and cut inside its checksum") {
        const fs::path packed = folder.gzip(training_images);
        fs::resize_file(packed, fs::file_size(packed) - 6);
        check_refusal(folder, packed, "is truncated");
    }
    SUBCASE("gzipped with a wrong checksum") {
        const fs::path packed = folder.gzip(training_images);
        std::string bytes = read_file(packed);
        bytes[bytes.size() - 6] ^= 1;
        write_file(packed, bytes);
        check_refusal(folder, packed, "is damaged");
    }
    SUBCASE("of another format") {
        write_file(images, "<html>Not Found</html>");
        check_refusal(folder, images, "is not the right kind of IDX file");
    }
    SUBCASE("labels in place of images") {
        write_file(images, read_file(labels));
        check_refusal(folder, images, "is not the right kind of IDX file: its magic number is 0x00000801");
    }
    SUBCASE("with dimensions whose product overflows") {
        write_file(images, idx_header({1 << 22, 1 << 21, 1 << 21}));
        check_refusal(folder, images, "is too large");
    }
    SUBCASE("with a dimension of zero") {
        write_file(images, idx_header({0, 5, 4}));
        check_refusal(folder, images, "is empty");
    }
    SUBCASE("with huge images") {
        write_file(images, idx_header({1, 300, 300}) + std::string(90'000, 0));
        check_refusal(folder, images, "has images of 90000 pixels; the limit is 65536");
    }
    SUBCASE("with test images of another size") {
        write_file(folder / test_images, idx_header({50, 2, 2}) + std::string(200, 0));
        check_refusal(folder, folder / test_images, "has images of 4 pixels, but the training images have 20");
    }
    SUBCASE("with too few labels") {
        write_file(labels, idx_header({49}) + std::string(49, 0));
        check_refusal(folder, labels, "has 49 labels for the 50 images");
    }
    SUBCASE("with a label out of range") {
        write_file(labels, idx_header({50}) + std::string(49, 9) + std::string(1, 10));
        check_refusal(folder, labels, "gives sample 49 the label 10");
    }
}

TEST_CASE("weights that could not be saved are not trained") {
    const DataFolder folder;
    const fs::path weights = folder / "nowhere" / "weights";
    check_refusal({"--data", folder.path(), "--save", weights}, weights, "cannot be written");
    check_refusal({"--data", folder.path(), "--save", folder.path()}, folder.path(), "cannot be written");
}

TEST_CASE("a bad flag ends the job with one message that names it") {
    check_refusal({"--batch", "0"}, "--batch", "Value 0 not in range");
    check_refusal({"--learning-rate", "nan"}, "--learning-rate", "Not a number");
    check_refusal({"--strategy", "magic"}, "--strategy", "magic not in");
}

TEST_CASE("choices that conflict end the job with one message that names both") {
    check_refusal({"--strategy", "sharded-classifier", "--period", "2"},
                  "`period = 2` conflicts with `mode = sharded_classifier`", "it belongs to local SGD");
    check_refusal({"--op", "sum", "--predivide", "2"}, "`predivide = 2` conflicts with `op = sum`",
                  "only an average divides");
}

TEST_CASE("two heads refuse a job of one rank") {
    const DataFolder folder;
    const Outcome outcome = run_two_heads(1, {"--data", folder.path()});
    CHECK(outcome.status == 2);
    CHECK(outcome.count_lines_with("two heads need two ranks") == 1);
}

TEST_CASE("a job prints its help once") {
    const Outcome outcome = run_train(3, {"--help"});
    CHECK(outcome.status == 0);
    CHECK(outcome.count_lines_with("--learning-rate") == 1);
}

}  // namespace example::test
