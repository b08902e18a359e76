#include <sodium.h>

#include "job/train/checkpoint/checkpoint_job.hpp"

using namespace tutti;
using namespace tutti::test;

namespace {

std::string replaced(std::string text, std::string_view old_part, std::string_view new_part) {
    return text.replace(text.find(old_part), old_part.size(), new_part);
}

/// A manifest with the right checksum, as a faulty converter would write it.
std::string resealed(const std::string& manifest) {
    const std::string rest = manifest.substr(manifest.find('\n') + 1);
    std::array<unsigned char, 32> digest{};
    std::array<char, 65> digits{};
    ::crypto_generichash(digest.data(), digest.size(), reinterpret_cast<const unsigned char*>(rest.data()), rest.size(),
                         nullptr, 0);
    ::sodium_bin2hex(digits.data(), digits.size(), digest.data(), digest.size());
    return R"({"checksum": ")" + std::string(digits.data()) + "\",\n" + rest;
}

struct SavedScene : CheckpointJob {
    SavedScene() { save(Model(world, 1).checkpoint, 1); }

    /// The error of loading while `file` has this `content`. No member's tensors may change.
    Error error_with(const fs::path& file, const std::string& content) {
        const std::string original = text_of(file);
        once([&] { std::ofstream(file) << content; });
        Error error = error_of_load(model.checkpoint);
        CHECK(model.is_of_step(world, 50, size));
        once([&] { std::ofstream(file) << original; });
        return error;
    }

    Model model{world, 50};
};

}  // namespace

TEST_CASE("a truncated, altered or missing file is named, and no member loads anything") {
    SavedScene job;
    const fs::path file = job.file_of(2);
    const std::string good = text_of(file);
    const auto check = [&](const std::string& content, std::string_view reason) {
        check_error(job.error_with(file, content), Errc::invalid_argument, {file.filename().native(), reason});
    };
    check("", "0 bytes instead of");
    check(good.substr(0, good.size() - 1), "bytes instead of");
    check(good + " ", "bytes instead of");
    check(std::string(8, '\xff') + good.substr(8), "claims a header of 18446744073709551615 bytes");
    check(replaced(good, "F64", "I64"), "header's checksum");
    check(good.substr(0, good.size() - 1) + "x", "the checksum of \"state\"");
    for (std::size_t index = 0; index < good.size(); index += 13) {
        std::string altered = good;
        altered[index] ^= 1;
        check(altered, "damaged");
    }
    job.check_saved(1);
    job.once([&] { fs::remove(file); });
    check_error(job.error_of_load(job.model.checkpoint), Errc::invalid_argument, {"is missing"});
}

TEST_CASE("a truncated, altered or senseless manifest is refused") {
    SavedScene job;
    const std::string good = text_of(job.manifest());
    const auto check = [&](const std::string& content, std::string_view reason) {
        check_error(job.error_with(job.manifest(), content), Errc::invalid_argument, {"damaged", reason});
    };
    check("", "JSON");
    check(good.substr(0, good.size() / 2), "JSON");
    check(std::string(100'000, '[') + std::string(100'000, ']'), "JSON");
    check("{}", "field is missing");
    check(replaced(good, "\"step\": 1", "\"step\": 2"), "checksum is wrong");
    check(resealed(replaced(good, R"("name":")", R"("name":"../latest/)")), "in its folder");
    check(resealed(replaced(good, "\"file\":0", "\"file\":4")), "not listed");
    check(resealed(replaced(good, "[2,3]", "[-2,3]")), "natural number");
    check(resealed(replaced(good, "[2,3]", "[]")), "no extents");
    check(resealed(replaced(good, "[2,3]", "[4611686018427387904,4]")), "too large");
    check(resealed(replaced(good, "[2,2]", "[2,1]")), "do not fit together");
    check(resealed(replaced(good, "\"shared\"", "\"lost\"")), "copies or shards");
    check(resealed(replaced(good, "F32", "F31")), "F31");
    check(resealed(replaced(good, R"("file":0,"shape":[2,3])", R"("file":1,"shape":[2,3])")), "lacks \"weights\"");
    check(resealed(replaced(good, R"("file":0,"shape":[2,2])", R"("file":1,"shape":[2,2])")), "not as the manifest");
}

TEST_CASE("a manifest beyond the limits of depth or size is refused, and unknown fields within them are ignored") {
    SavedScene job;
    const std::string good = text_of(job.manifest());
    const auto with_field = [&](const std::string& value) {
        return resealed(replaced(good, R"("files":)", R"("other": )" + value + R"(, "files":)"));
    };
    const auto check = [&](const std::string& content, std::string_view reason) {
        check_error(job.error_with(job.manifest(), content), Errc::invalid_argument, {"damaged", reason});
    };
    check(with_field(std::string(32, '[') + std::string(32, ']')), "more than 32 levels");
    check(with_field(std::string(1 << 20, '\n') + "0"), "more than 1 MiB");
    check(resealed(replaced(good, R"("file":0)", R"("other":")" + std::string(1 << 20, 'x') + R"(","file":0)")),
          "more than 1 MiB");
    check(resealed(replaced(good, R"("dtype":)", R"("other":)")), "field is missing");
    check(resealed(replaced(good, R"("tensors":)", R"("other":)")), "field is missing");

    const std::string deepest = std::string(31, '[') + R"("files")" + std::string(31, ']');
    job.once([&] { std::ofstream(job.manifest()) << with_field(deepest); });
    job.check_saved(1);
}

TEST_CASE("overwrite replaces a damaged checkpoint, but not one of a newer format") {
    SavedScene job;
    const std::string newer = R"({"format": "tutti-checkpoint", "version": 2})";
    job.once([&] { std::ofstream(job.manifest()) << newer; });
    const auto files = job.files();
    check_error(job.error_of_load(job.model.checkpoint), Errc::mismatch, {"version 2", "newer tutti"});
    check_error(job.error_of_save(job.model.checkpoint), Errc::mismatch, {"version 2"});
    check_error(error_of([&] { job.save(job.model.checkpoint, 50, {.overwrite = true}); }), Errc::mismatch);
    CHECK(job.files() == files);
    CHECK(text_of(job.manifest()) == newer);

    job.once([&] { fs::resize_file(job.manifest(), std::uintmax_t{1} << 30); });
    check_error(job.error_of_load(job.model.checkpoint), Errc::invalid_argument, {"far too large"});
    job.save(job.model.checkpoint, 50, {.overwrite = true});
    CHECK(job.files().size() == files.size());
    job.check_saved(50);
}
