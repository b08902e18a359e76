#include "fixtures.hpp"

#include <doctest/doctest.h>
#include <sys/wait.h>
#include <zlib.h>

#include <algorithm>
#include <cstdio>
#include <cstdlib>
#include <fstream>
#include <iterator>
#include <random>
#include <system_error>
#include <utility>

namespace example::test {
namespace {

namespace fs = std::filesystem;

/// The label shows as a bright pixel among dim noise.
void write_dataset(const fs::path& images_path, const fs::path& labels_path, std::uint32_t count) {
    constexpr std::uint32_t height = 5;
    constexpr std::uint32_t width = 4;
    std::mt19937 random(count);
    std::string images = idx_header({count, height, width});
    std::string labels = idx_header({count});
    for (std::uint32_t sample = 0; sample < count; ++sample) {
        const auto label = random() % 10;
        labels += static_cast<char>(label);
        for (std::uint32_t pixel = 0; pixel < height * width; ++pixel) {
            images += static_cast<char>(pixel == label ? 255 : random() % 128);
        }
    }
    write_file(images_path, images);
    write_file(labels_path, labels);
}

std::string shell_word(std::string_view text) {
    std::string word = "'";
    for (const char character : text) word += character == '\'' ? std::string("'\\''") : std::string(1, character);
    return word + "'";
}

std::string program(const std::string& variable) {
    const char* const path = std::getenv(variable.c_str());
    REQUIRE_MESSAGE(path != nullptr, variable, " is not set: run this through `meson test`");
    return shell_word(path);
}

/// `watch` is given each line as it comes.
Outcome run_launcher(const std::vector<std::string>& launch, const std::string& variable,
                     const std::vector<std::string>& flags, const LineWatcher& watch = {}) {
    std::string command = program("LAUNCHER_PROGRAM") + " run";
    for (const std::string& word : launch) command += " " + shell_word(word);
    command += " " + program(variable);
    for (const std::string& flag : flags) command += " " + shell_word(flag);
    std::FILE* const pipe = popen((command + " 2>&1 </dev/null").c_str(), "r");
    REQUIRE(pipe != nullptr);
    std::vector<std::string> lines;
    std::string line;
    for (int character = 0; (character = std::fgetc(pipe)) != EOF;) {
        if (character != '\n') {
            line += static_cast<char>(character);
            continue;
        }
        if (watch) watch(line);
        lines.push_back(std::exchange(line, {}));
    }
    if (!line.empty()) lines.push_back(line);
    const int status = pclose(pipe);
    REQUIRE(WIFEXITED(status));
    return {.status = WEXITSTATUS(status), .lines = lines};
}

Outcome run_job(const JobLayout& placement, const std::string& variable, const std::vector<std::string>& flags) {
    std::vector<std::string> launch{"-n", std::to_string(placement.ranks)};
    if (placement.virtual_hosts != nullptr) launch.insert(launch.end(), {"--virtual-hosts", placement.virtual_hosts});
    return run_launcher(launch, variable, flags);
}

}  // namespace

std::string read_file(const fs::path& path) {
    std::ifstream file(path, std::ios::binary);
    REQUIRE_MESSAGE(file.is_open(), path.string());
    return {std::istreambuf_iterator<char>(file), {}};
}

void write_file(const fs::path& path, std::string_view bytes) {
    std::ofstream file(path, std::ios::binary);
    file << bytes << std::flush;
    REQUIRE_MESSAGE(file.good(), path.string());
}

std::string idx_header(const std::vector<std::uint32_t>& shape) {
    std::string header{0, 0, 8, static_cast<char>(shape.size())};
    for (const std::uint32_t extent : shape) {
        for (const int shift : {24, 16, 8, 0}) header += static_cast<char>(extent >> shift);
    }
    return header;
}

DataFolder::DataFolder() {
    std::string name = fs::temp_directory_path() / "tutti-examples-XXXXXX";
    REQUIRE(mkdtemp(name.data()) != nullptr);
    path_ = name;
    write_dataset(path_ / training_images, path_ / training_labels, 200);
    write_dataset(path_ / test_images, path_ / test_labels, 50);
}

DataFolder::~DataFolder() {
    std::error_code ignored;
    fs::remove_all(path_, ignored);
}

fs::path DataFolder::gzip(const std::string& name) const {
    const std::string bytes = read_file(path_ / name);
    fs::remove(path_ / name);
    fs::path packed = path_ / (name + ".gz");
    gzFile file = gzopen(packed.c_str(), "wb");
    REQUIRE(file != nullptr);
    CHECK(gzfwrite(bytes.data(), 1, bytes.size(), file) == bytes.size());
    CHECK(gzclose(file) == Z_OK);
    return packed;
}

std::string Outcome::text() const {
    std::string text;
    for (const std::string& line : lines) text += line + '\n';
    return text;
}

long Outcome::count_lines_with(std::string_view part) const {
    return std::ranges::count_if(lines, [&](const std::string& line) { return line.find(part) != std::string::npos; });
}

double Outcome::number_after(std::string_view part) const {
    const std::string all = text();
    const std::size_t position = all.find(part);
    REQUIRE_MESSAGE(position != std::string::npos, all);
    return std::stod(all.substr(position + part.size()));
}

double Outcome::number_before(std::string_view part) const {
    const std::string all = text();
    const std::size_t position = all.find(part);
    REQUIRE_MESSAGE(position != std::string::npos, all);
    return std::stod(all.substr(all.rfind(' ', position - 1)));
}

Outcome run_hello(int ranks) { return run_job(ranks, "HELLO_PROGRAM", {}); }

Outcome run_train(const JobLayout& placement, const std::vector<std::string>& flags) {
    return run_job(placement, "TRAIN_PROGRAM", flags);
}

Outcome watch_train(const std::vector<std::string>& launch, const std::vector<std::string>& flags,
                    const LineWatcher& watch) {
    return run_launcher(launch, "TRAIN_PROGRAM", flags, watch);
}

Outcome run_two_heads(int ranks, const std::vector<std::string>& flags) {
    return run_job(ranks, "TWO_HEADS_PROGRAM", flags);
}

}  // namespace example::test
