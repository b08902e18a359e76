#include "train/checkpoint/safetensors.hpp"

#include <algorithm>
#include <array>
#include <bit>

#include "base/json_reader.hpp"
#include "base/text.hpp"

namespace tutti::detail::checkpoint {

static_assert(std::endian::native == std::endian::little, "safetensors files are little-endian");

namespace {

constexpr std::size_t length_bytes = 8;
constexpr std::size_t max_header_bytes = 100'000'000;  // the format's own limit
constexpr std::size_t max_name_bytes = 1024;
constexpr std::string_view metadata_key = "__metadata__";

/// In the order of `ElementType`. The types that follow these are stored as bytes.
constexpr std::array<std::string_view, 15> dtypes{"I8",   "U8",  "I16",  "U16", "I32", "U32",     "I64",    "U64",
                                                  "BOOL", "F16", "BF16", "F32", "F64", "F8_E4M3", "F8_E5M2"};
static_assert(dtypes.size() == static_cast<std::size_t>(ElementType::complex64));

constexpr std::string_view no_header = "it has no safetensors header";

class HeaderReader final : public JsonVisitor {
public:
    HeaderReader(std::size_t header_bytes, std::size_t file_bytes, std::string_view name) noexcept
        : header_bytes_(header_bytes), file_bytes_(file_bytes), name_(name) {}

    Treatment on_begin(JsonPath path, bool is_object) override {
        if (!path.empty()) return path[0] == metadata_key ? Treatment::skip : Treatment::read_whole;
        if (!is_object) throw_damaged(name_, no_header);
        return Treatment::enter;
    }

    void on_value(JsonPath path, const Json& entry) override {
        if (path.empty()) throw_damaged(name_, no_header);
        if (path[0] == metadata_key) return;
        const auto offsets = entry.at("data_offsets").get<Extents>();
        if (offsets.size() != 2 || offsets[0] > offsets[1] || offsets[1] > file_bytes_ - header_bytes_)
            throw_damaged(name_, quote(path[0]) + " does not lie within it");
        ranges[path[0]] = {entry.at("dtype").get<std::string>(), entry.at("shape").get<Extents>(),
                           header_bytes_ + offsets[0], offsets[1] - offsets[0]};
    }

    ByteRanges ranges;

private:
    std::size_t header_bytes_;
    std::size_t file_bytes_;
    std::string_view name_;
};

}  // namespace

bool is_tensor_name(std::string_view name) {
    if (name.empty() || name.size() > max_name_bytes || name == metadata_key) return false;
    try {
        return !Json(name).dump().empty();
    } catch (const Json::type_error&) {  // not UTF-8
        return false;
    }
}

std::string_view dtype_of(ElementType type) { return dtypes.at(static_cast<std::size_t>(type)); }

ElementType type_of_dtype(std::string_view dtype) {
    const auto* const found = std::ranges::find(dtypes, dtype);
    if (found == dtypes.end()) throw Error(Errc::invalid_argument, quote(dtype) + " is no known dtype");
    return static_cast<ElementType>(found - dtypes.begin());
}

std::string encode_header(std::span<const Tensor* const> tensors) {
    std::string text = "{";  // no tree of `Json`, which would not survive a failed allocation
    std::size_t offset = 0;
    for (const Tensor* tensor : tensors) {
        const Description& description = tensor->description;
        const std::size_t end = offset + byte_count(description.type, description.shape);
        text += fmt::format(R"({}{}:{{"data_offsets":[{},{}],"dtype":"{}","shape":[{}]}})", text.size() > 1 ? "," : "",
                            Json(description.name).dump(), offset, end, dtype_of(description.type),
                            fmt::join(description.shape, ","));
        offset = end;
    }
    text += '}';
    text.resize((text.size() + 7) / 8 * 8, ' ');
    if (text.size() > max_header_bytes) throw_invalid("there are too many tensors for one file");
    const auto length = std::bit_cast<std::array<char, length_bytes>>(std::uint64_t{text.size()});
    return text.insert(0, length.data(), length.size());
}

std::string read_header(const File& file, std::string_view name) {
    std::uint64_t length = 0;
    file.read(0, std::as_writable_bytes(std::span(&length, 1)));
    if (length > max_header_bytes || length + length_bytes > file.size())
        throw_damaged(name, fmt::format("it claims a header of {} bytes", length));
    return file.read_text(0, length_bytes + length);
}

ByteRanges decode_header(std::string_view header, std::size_t file_bytes, std::string_view name) try {
    constexpr JsonLimits limits{.token_bytes = 16 << 20};  // other programs put long texts into the metadata
    HeaderReader reader(header.size(), file_bytes, name);
    if (!JsonReader::read(header.begin() + length_bytes, header.end(), reader, limits)) throw_damaged(name, no_header);
    return std::move(reader.ranges);
} catch (const Json::exception&) {
    throw_damaged(name, no_header);
} catch (const JsonBeyondLimits& error) {
    throw_damaged(name, error.what());
}

}  // namespace tutti::detail::checkpoint
