// Data files and jobs for the tests that run the example programs.
#pragma once

#include <cstdint>
#include <filesystem>
#include <functional>
#include <string>
#include <string_view>
#include <vector>

namespace example::test {

inline constexpr const char* training_images = "train-images-idx3-ubyte";
inline constexpr const char* training_labels = "train-labels-idx1-ubyte";
inline constexpr const char* test_images = "t10k-images-idx3-ubyte";
inline constexpr const char* test_labels = "t10k-labels-idx1-ubyte";

std::string read_file(const std::filesystem::path& path);
void write_file(const std::filesystem::path& path, std::string_view bytes);

/// The start of an IDX file of unsigned bytes.
std::string idx_header(const std::vector<std::uint32_t>& shape);

/// A temporary folder with a small data set: 200 training and 50 test images of 5 by 4 pixels, not gzipped.
class DataFolder {
public:
    DataFolder();
    DataFolder(const DataFolder&) = delete;
    DataFolder& operator=(const DataFolder&) = delete;
    ~DataFolder();

    const std::filesystem::path& path() const { return path_; }
    std::filesystem::path operator/(std::string_view name) const { return path_ / name; }

    /// Replaces a file by its gzipped form, and returns the new path.
    std::filesystem::path gzip(const std::string& name) const;

private:
    std::filesystem::path path_;
};

struct Outcome {
    int status;
    std::vector<std::string> lines;  ///< Of stdout and stderr together.

    std::string text() const;
    long count_lines_with(std::string_view part) const;

    /// The number next to the first `part`, which must be there.
    double number_after(std::string_view part) const;
    double number_before(std::string_view part) const;
};

struct JobLayout {
    JobLayout(int count, const char* hosts = nullptr) : ranks(count), virtual_hosts(hosts) {}

    int ranks;
    const char* virtual_hosts;  ///< The ranks on each, such as "2,1". Null for one host.
};

Outcome run_hello(int ranks);
Outcome run_train(const JobLayout& placement, const std::vector<std::string>& flags);
Outcome run_two_heads(int ranks, const std::vector<std::string>& flags);

using LineWatcher = std::function<void(const std::string& line)>;

/// `launch` stands between `tutti run` and the program. `watch` is given each line while the job runs.
Outcome watch_train(const std::vector<std::string>& launch, const std::vector<std::string>& flags,
                    const LineWatcher& watch);

}  // namespace example::test
