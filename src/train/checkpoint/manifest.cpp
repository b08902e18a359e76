#include "train/checkpoint/manifest.hpp"

#include <nlohmann/json.hpp>

#include <algorithm>
#include <array>
#include <utility>

#include "base/text.hpp"
#include "train/checkpoint/checksum.hpp"
#include "train/checkpoint/file.hpp"
#include "train/checkpoint/safetensors.hpp"

namespace tutti::detail::checkpoint {

namespace {

using Json = nlohmann::json;

constexpr std::string_view format_name = "tutti-checkpoint";
constexpr std::size_t format_version = 1;

constexpr std::array part_lists{std::pair{"shared", &Manifest::Tensor::shared},
                                std::pair{"own", &Manifest::Tensor::own},
                                std::pair{"shards", &Manifest::Tensor::shards}};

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

Manifest::Tensor decode_tensor(const Json& entry, std::size_t files) {
    Manifest::Tensor tensor;
    tensor.type = type_of_dtype(entry.at("dtype").get<std::string>());
    for (const auto& [key, parts] : part_lists) {
        if (!entry.contains(key)) continue;
        for (const Json& item : list(entry.at(key))) {
            Manifest::Part part{natural(item.at("file")), {}, item.at("checksum").get<std::string>()};
            for (const Json& extent : list(item.at("shape"))) part.shape.push_back(natural(extent));
            expect(part.file < files, "a tensor is in a file that is not listed");
            expect(!part.shape.empty(), "a shape has no extents");
            byte_count(tensor.type, part.shape);
            (tensor.*parts).push_back(std::move(part));
        }
    }
    expect(tensor.shards.empty() != (tensor.shared.empty() && tensor.own.empty()),
           "a tensor must have either copies or shards");
    std::size_t rows = 0;
    for (const Manifest::Part& shard : tensor.shards) {
        expect(std::ranges::equal(std::span(shard.shape).subspan(1), std::span(tensor.shards[0].shape).subspan(1)) &&
                   !__builtin_add_overflow(rows, shard.shape[0], &rows),
               "the shards of a tensor do not fit together");
    }
    return tensor;
}

Manifest decode_content(const Json& root) {
    Manifest manifest;
    expect(root.at("step").is_number_integer(), "the step is not an integer");
    manifest.step = root.at("step").get<std::int64_t>();
    manifest.ranks = natural(root.at("ranks"));
    for (const Json& entry : list(root.at("files"))) manifest.files.push_back(decode_file(entry));
    for (const auto& [name, entry] : root.at("tensors").get_ref<const Json::object_t&>()) {
        manifest.tensors[name] = decode_tensor(entry, manifest.files.size());
    }
    return manifest;
}

std::string encode_tensor(const Manifest::Tensor& tensor) {
    Json entry{{"dtype", dtype_of(tensor.type)}};
    for (const auto& [key, parts] : part_lists) {
        for (const Manifest::Part& part : tensor.*parts) {
            entry[key].push_back(Json{{"file", part.file}, {"shape", part.shape}, {"checksum", part.checksum}});
        }
    }
    return entry.dump();
}

}  // namespace

std::string encode_manifest(const Manifest& manifest) {
    // One line for each file and tensor, so that people can read and search it.
    std::string text = fmt::format(R"( "format": "{}", "version": {}, "step": {}, "ranks": {},)", format_name,
                                   format_version, manifest.step, manifest.ranks);
    text += "\n \"files\": [";
    const char* separator = "";
    for (const Manifest::File& file : manifest.files) {
        const Json entry{{"name", file.name}, {"bytes", file.bytes}, {"header_checksum", file.header_checksum}};
        text += fmt::format("{}\n  {}", std::exchange(separator, ","), entry.dump());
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
        const Json root = Json::parse(text, nullptr, false);
        expect(root.is_object(), "it is not complete JSON");
        expect(root.at("format").get<std::string>() == format_name, "it is not a manifest of tutti's");
        version = natural(root.at("version"));
        if (version <= format_version) {
            expect(version > 0, "there is no version 0");
            const std::size_t rest = text.find('\n') + 1;
            expect(text.substr(0, rest) == first_line_for(text.substr(rest)), "its checksum is wrong");
            return decode_content(root);
        }
    } catch (const Json::exception&) {
        throw_damaged(manifest_name, "a field is missing or has the wrong type");
    } catch (const Error& error) {
        throw_damaged(manifest_name, error.what());
    }
    throw Error(Errc::mismatch,
                fmt::format("the folder's checkpoint has format version {}, and this tutti knows only up to {}; use a "
                            "newer tutti, or another folder",
                            version, format_version));
}

}  // namespace tutti::detail::checkpoint
