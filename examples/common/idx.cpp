#include "idx.hpp"

#include <zlib.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <cstdio>
#include <memory>
#include <span>
#include <system_error>

namespace example {
namespace {

constexpr std::uint32_t unsigned_byte_type = 0x08;

/// Reads a file through zlib, which passes on one that is not gzipped as it is.
class Reader {
public:
    explicit Reader(const std::filesystem::path& path) : path_(path), file_(gzopen(path.c_str(), "rb")) {
        if (!file_) fail_with_errno();
    }

    /// Fills `bytes`, or as much of it as the file has left. Returns how many bytes that is.
    std::size_t read(std::span<std::uint8_t> bytes) {
        const std::size_t count = gzfread(bytes.data(), 1, bytes.size(), file_.get());
        int status = Z_OK;
        gzerror(file_.get(), &status);
        if (status == Z_ERRNO) fail_with_errno();
        if (status == Z_BUF_ERROR) throw FileError(path_, "is truncated: its gzip stream ends early");
        if (status != Z_OK) throw FileError(path_, "is damaged: its gzip stream does not unpack");
        return count;
    }

    std::uint32_t read_header_word() {
        std::array<std::uint8_t, 4> bytes{};
        if (read(bytes) < bytes.size()) throw FileError(path_, "is truncated: it ends inside its header");
        std::uint32_t word = 0;
        for (const std::uint8_t byte : bytes) word = word << 8 | byte;
        return word;
    }

private:
    struct Close {
        void operator()(gzFile file) const noexcept { gzclose(file); }
    };

    [[noreturn]] void fail_with_errno() const {
        const std::error_code error(errno, std::generic_category());
        throw FileError(path_, "cannot be read: " + error.message());
    }

    std::filesystem::path path_;
    std::unique_ptr<gzFile_s, Close> file_;
};

std::string hexadecimal(std::uint32_t word) {
    std::array<char, sizeof "0x12345678"> text{};
    std::snprintf(text.data(), text.size(), "0x%08x", word);
    return text.data();
}

}  // namespace

IdxArray read_idx(const std::filesystem::path& path, std::uint8_t dimensions) {
    Reader reader(path);
    const std::uint32_t expected = unsigned_byte_type << 8 | dimensions;
    if (const std::uint32_t magic = reader.read_header_word(); magic != expected) {
        throw FileError(path, "is not the right kind of IDX file: its magic number is " + hexadecimal(magic) +
                                  ", not " + hexadecimal(expected));
    }

    IdxArray array;
    std::size_t count = 1;
    while (array.shape.size() < dimensions) {
        const std::size_t extent = array.shape.emplace_back(reader.read_header_word());
        if (extent == 0) throw FileError(path, "is empty: its header has a dimension of 0");
        if (extent > max_idx_values / count) {
            throw FileError(path, "is too large: its header promises more than the limit of " +
                                      std::to_string(max_idx_values) + " values");
        }
        count *= extent;
    }

    // Memory is taken piece by piece as values arrive, since the header may be wrong.
    constexpr std::size_t piece = std::size_t{1} << 20;
    for (std::size_t done = 0; done < count;) {
        array.values.resize(std::min(done + piece, count));
        done += reader.read(std::span(array.values).subspan(done));
        if (done < array.values.size()) {
            throw FileError(path, "is truncated: it holds " + std::to_string(done) + " of the " +
                                      std::to_string(count) + " values that its header promises");
        }
    }

    // Reading past the end also makes zlib verify the checksum.
    if (std::array<std::uint8_t, 1> extra{}; reader.read(extra) > 0) {
        throw FileError(path, "holds more than the " + std::to_string(count) + " values that its header promises");
    }
    return array;
}

}  // namespace example
