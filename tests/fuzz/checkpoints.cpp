// A checkpoint's folder, loaded as a program would. The input is the manifest after its first line, the header of the
// one safetensors file, and that file's data, with a zero byte after each of the first two.
//
// No fuzzer guesses a checksum, so the manifest has marks for them: $H for the header's, $0 to $2 for that of each 8
// bytes of data, and $B for the size of the file. A header that starts with "{" is given its length.
#include <tutti/train/checkpoint.hpp>
#include <tutti/tutti.hpp>

#include <sodium.h>

#include <algorithm>
#include <bit>

#include "fuzz/target.hpp"

namespace tutti::fuzz {

namespace {

using Piece = std::array<char, 8>;

std::string blake2b_of(std::string_view text) {
    std::array<unsigned char, 32> digest{};
    ::crypto_generichash_blake2b(digest.data(), digest.size(), reinterpret_cast<const unsigned char*>(text.data()),
                                 text.size(), nullptr, 0);
    std::array<char, 2 * digest.size() + 1> hex{};
    return ::sodium_bin2hex(hex.data(), hex.size(), digest.data(), digest.size());
}

void fill_in(std::string& text, std::string_view mark, const std::string& value) {
    for (std::size_t at = 0; (at = text.find(mark, at)) != std::string::npos;) text.replace(at, mark.size(), value);
}

/// Returns the content of the safetensors file.
std::string write_checkpoint(std::string_view input) {
    std::string manifest(take_until(input, '\0'));
    std::string file(take_until(input, '\0'));
    if (file.starts_with('{')) file.insert(0, std::bit_cast<Piece>(std::uint64_t{file.size()}).data(), sizeof(Piece));
    fill_in(manifest, "$H", blake2b_of(file));
    file += input;
    fill_in(manifest, "$B", std::to_string(file.size()));
    for (const std::string_view mark : {"$0", "$1", "$2"}) {
        fill_in(manifest, mark, blake2b_of(input.substr(0, sizeof(Piece))));
        input.remove_prefix(std::min(sizeof(Piece), input.size()));
    }
    write_file(scratch_folder() / "a.safetensors", file);
    write_file(scratch_folder() / "tutti-checkpoint.json",
               R"({"checksum": ")" + blake2b_of(manifest) + "\",\n" + manifest);
    return file;
}

bool accepts_checkpoint(std::string_view input) {
    static Runtime runtime({.gpu = false});
    const std::string file = write_checkpoint(input);

    std::array<float, 2> copy{};
    std::array<std::int32_t, 4> rows{};
    train::Checkpoint checkpoint(runtime.world());
    checkpoint.add_own("copy", copy);
    checkpoint.add_shard("rows", shaped(rows, 2, 2), 0, 2);
    const auto step = parsed({Errc::invalid_argument, Errc::mismatch, Errc::system},
                             [&] { return runtime.run(checkpoint.load(scratch_folder())); });

    const auto row_pieces = std::bit_cast<std::array<Piece, 2>>(rows);
    for (const Piece& piece : {std::bit_cast<Piece>(copy), row_pieces[0], row_pieces[1]}) {
        require(step ? file.find(piece.data(), 0, piece.size()) != std::string::npos : piece == Piece{});
    }
    return step.has_value();
}

Inputs checkpoint_seeds() {
    const auto seed = [](const std::string& holding) {
        return R"("format":"tutti-checkpoint","version":1,"step":7,"ranks":1,"files":[)"
               R"({"name":"a.safetensors","bytes":$B,"header_checksum":"$H"}],"tensors":{)"
               R"("rows":{"dtype":"I32","shards":[{"file":0,"shape":[1,2],"checksum":"$1"},)"
               R"({"file":0,"shape":[1,2],"checksum":"$1"}]},"copy":{"dtype":"F32",")" +
               holding + R"(":[{"file":0,"shape":[2],"checksum":"$0"}]}}})" + '\0' +
               R"({"__metadata__":{},"copy":{"dtype":"F32","shape":[2],"data_offsets":[0,8]},)"
               R"("rows":{"dtype":"I32","shape":[1,2],"data_offsets":[8,16]}})" +
               '\0' + "0123456789abcdef";
    };
    return {seed("own"), seed("shared")};
}

}  // namespace

const Target checkpoints{"checkpoints", accepts_checkpoint, checkpoint_seeds};

}  // namespace tutti::fuzz
