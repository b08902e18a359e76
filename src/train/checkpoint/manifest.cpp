#include "train/checkpoint/manifest.hpp"

#include <algorithm>
#include <array>
#include <utility>

#include "base/json_reader.hpp"
#include "base/text.hpp"
#include "train/checkpoint/checksum.hpp"
#include "train/checkpoint/file.hpp"
#include "train/checkpoint/safetensors.hpp"

namespace tutti::detail::checkpoint {

namespace {

constexpr std::string_view format_name = "tutti-checkpoint";
constexpr std::size_t format_version = 1;
constexpr const char* wrong_field = "a field is missing or has the wrong type";

constexpr std::array part_lists{std::pair{"own", &Manifest::Tensor::own},
                                std::pair{"shards", &Manifest::Tensor::shards},
                                std::pair{"shared", &Manifest::Tensor::shared}};

std::string first_line_for(std::string_view rest) {
    return fmt::format("{{\"checksum\": \"{}\",\n", checksum_of(rest));
}

void expect(bool holds, const char* damage) {
    if (!holds) throw Error(Errc::invalid_argument, damage);
}

std::size_t natural(const Json& number) {
    expect(number.is_number_unsigned(), "a size is not a natural number");
    return number.get<std::size_t>();
}

const Json::array_t& list(const Json& value) { return value.get_ref<const Json::array_t&>(); }

Manifest::File decode_file(const Json& entry) {
    Manifest::File file{entry.at("name").get<std::string>(), natural(entry.at("bytes")),
                        entry.at("header_checksum").get<std::string>()};
    expect(file.name.ends_with(".safetensors") && file.name.find_first_of(std::string_view("/\0", 2)) == file.name.npos,
           "it names a file that is not a safetensors file in its folder");
    return file;
}

Manifest::Part decode_part(const Json& entry) {
    Manifest::Part part{natural(entry.at("file")), {}, entry.at("checksum").get<std::string>()};
    part.shape.reserve(entry.at("shape").size());
    for (const Json& extent : list(entry.at("shape"))) part.shape.push_back(natural(extent));
    expect(!part.shape.empty(), "a shape has no extents");
    return part;
}

void check_saved_tensor(const Manifest::Tensor& tensor) {
    for (const auto& [key, parts] : part_lists) {
        for (const Manifest::Part& part : tensor.*parts) byte_count(tensor.type, part.shape);
    }
    expect(tensor.shards.empty() != (tensor.shared.empty() && tensor.own.empty()),
           "a tensor must have either copies or shards");
    std::size_t rows = 0;
    for (const Manifest::Part& shard : tensor.shards) {
        expect(std::ranges::equal(std::span(shard.shape).subspan(1), std::span(tensor.shards[0].shape).subspan(1)) &&
                   !__builtin_add_overflow(rows, shard.shape[0], &rows),
               "the shards of a tensor do not fit together");
    }
}

/// Reads the root's plain fields. They say whether the rest is in a format that this release knows.
class HeadReader final : public JsonVisitor {
public:
    ~HeadReader() { fields.clear(); }  // as its own destructor would allocate

    Treatment on_begin(JsonPath path, bool is_object) override {
        expect(is_object || !path.empty(), "it is not a JSON object");
        return path.empty() ? Treatment::enter : Treatment::skip;
    }

    void on_value(JsonPath path, const Json& value) override {
        expect(!path.empty(), "it is not a JSON object");
        if (path[0] == "format" || path[0] == "version" || path[0] == "step" || path[0] == "ranks")
            fields[path[0]] = value;
    }

    Json fields = Json::object();
};

/// Reads the files and the tensors.
class ListsReader final : public JsonVisitor {
public:
    explicit ListsReader(Manifest& manifest) noexcept : manifest_(manifest) {}

    bool has_both_lists() const noexcept { return has_files_ && has_tensors_; }

    Treatment on_begin(JsonPath path, bool is_object) override {
        const Role role = role_of(path);
        if (role == Role::unknown) return Treatment::skip;
        expect(role != Role::dtype && is_object != (role == Role::files || role == Role::parts), wrong_field);
        has_files_ |= role == Role::files;
        has_tensors_ |= role == Role::tensors;
        return role == Role::file || role == Role::part ? Treatment::read_whole : Treatment::enter;
    }

    void on_value(JsonPath path, const Json& value) override {
        const Role role = role_of(path);
        if (role == Role::file) return manifest_.files.push_back(decode_file(value));
        if (role == Role::part) return parts_called(path[2])->push_back(decode_part(value));
        if (role == Role::unknown) return;
        expect(role == Role::dtype, wrong_field);
        tensor_.type = type_of_dtype(value.get<std::string>());
        has_dtype_ = true;
    }

    void on_end(JsonPath path) override {
        if (role_of(path) != Role::tensor) return;
        expect(std::exchange(has_dtype_, false), wrong_field);
        check_saved_tensor(tensor_);
        manifest_.tensors[path[1]] = std::exchange(tensor_, {});
    }

private:
    enum class Role : std::uint8_t { root, files, file, tensors, tensor, dtype, parts, part, unknown };

    /// What is unknown is skipped, so no path leads through it.
    Role role_of(JsonPath path) {
        if (path.empty()) return Role::root;
        if (path[0] == "files") return path.size() == 1 ? Role::files : Role::file;
        if (path[0] != "tensors") return Role::unknown;
        if (path.size() <= 2) return path.size() == 1 ? Role::tensors : Role::tensor;
        if (path[2] == "dtype") return Role::dtype;
        if (parts_called(path[2]) == nullptr) return Role::unknown;
        return path.size() == 3 ? Role::parts : Role::part;
    }

    std::vector<Manifest::Part>* parts_called(std::string_view name) noexcept {
        for (const auto& [key, parts] : part_lists) {
            if (name == key) return &(tensor_.*parts);
        }
        return nullptr;
    }

    Manifest& manifest_;
    Manifest::Tensor tensor_;  // the one that is being read
    bool has_dtype_ = false;
    bool has_files_ = false;
    bool has_tensors_ = false;
};

void read_manifest_with(JsonVisitor& reader, std::string_view text) {
    expect(JsonReader::read(text.begin(), text.end(), reader), "it is not complete JSON");
}

Manifest decode_content(const Json& root, std::string_view text) {
    Manifest manifest;
    expect(root.at("step").is_number_integer(), "the step is not an integer");
    manifest.step = root.at("step").get<std::int64_t>();
    manifest.ranks = natural(root.at("ranks"));
    ListsReader lists(manifest);
    read_manifest_with(lists, text);
    expect(lists.has_both_lists(), wrong_field);
    for (const auto& [name, tensor] : manifest.tensors) {
        for (const auto& [key, parts] : part_lists) {
            for (const Manifest::Part& part : tensor.*parts)
                expect(part.file < manifest.files.size(), "a tensor is in a file that is not listed");
        }
    }
    return manifest;
}

/// Only strings go through `Json`, whose trees do not survive a failed allocation.
std::string encode_tensor(const Manifest::Tensor& tensor) {
    std::string text = fmt::format(R"({{"dtype":"{}")", dtype_of(tensor.type));
    for (const auto& [key, parts] : part_lists) {
        if ((tensor.*parts).empty()) continue;
        text += fmt::format(R"(,"{}":)", key);
        char separator = '[';
        for (const Manifest::Part& part : tensor.*parts) {
            text += fmt::format(R"({}{{"checksum":{},"file":{},"shape":[{}]}})", std::exchange(separator, ','),
                                Json(part.checksum).dump(), part.file, fmt::join(part.shape, ","));
        }
        text += ']';
    }
    return text + '}';
}

}  // namespace

std::string encode_manifest(const Manifest& manifest) {
    // One line for each file and tensor, so that people can read and search it.
    std::string text = fmt::format(R"( "format": "{}", "version": {}, "step": {}, "ranks": {},)", format_name,
                                   format_version, manifest.step, manifest.ranks);
    text += "\n \"files\": [";
    const char* separator = "";
    for (const Manifest::File& file : manifest.files) {
        text += fmt::format("{}\n  ", std::exchange(separator, ","));
        text += fmt::format(R"({{"bytes":{},"header_checksum":{},"name":{}}})", file.bytes,
                            Json(file.header_checksum).dump(), Json(file.name).dump());
    }
    text += "],\n \"tensors\": {";
    separator = "";
    for (const auto& [name, tensor] : manifest.tensors) {
        text += fmt::format("{}\n  {}: {}", std::exchange(separator, ","), Json(name).dump(), encode_tensor(tensor));
    }
    text += "}}\n";
    text.insert(0, first_line_for(text));
    expect(text.size() <= max_manifest_bytes, "there are too many tensors for one manifest; join small ones");
    return text;
}

Manifest decode_manifest(std::string_view text) {
    std::size_t version = 0;
    try {
        HeadReader head;
        read_manifest_with(head, text);
        const Json& root = head.fields;
        expect(root.at("format").get<std::string>() == format_name, "it is not a manifest of tutti's");
        version = natural(root.at("version"));
        if (version <= format_version) {
            expect(version > 0, "there is no version 0");
            const std::size_t rest = text.find('\n') + 1;
            expect(text.substr(0, rest) == first_line_for(text.substr(rest)), "its checksum is wrong");
            return decode_content(root, text);
        }
    } catch (const Json::exception&) {
        throw_damaged(manifest_name, wrong_field);
    } catch (const JsonBeyondLimits& error) {
        throw_damaged(manifest_name, error.what());
    } catch (const Error& error) {
        throw_damaged(manifest_name, error.what());
    }
    throw Error(Errc::mismatch,
                fmt::format("the folder's checkpoint has format version {}, and this tutti knows only up to {}; use a "
                            "newer tutti, or another folder",
                            version, format_version));
}

}  // namespace tutti::detail::checkpoint
