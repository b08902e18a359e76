#include "trace/batch_index.hpp"

#include <fmt/format.h>
#include <unistd.h>

#include <algorithm>
#include <charconv>
#include <string_view>

#include "base/descriptor.hpp"
#include "base/file_io.hpp"

namespace tutti::detail {

namespace {

// No text of the program's can look like a mark, since JSON escapes newlines.
constexpr std::string_view before_process =
    ",\n"
    R"({"ph":"M","name":"tutti_batch","pid":)";
constexpr std::string_view before_number = R"(,"args":{"number":)";
constexpr std::string_view after_number = "}}";

constexpr std::int64_t longest_mark = 128;
constexpr std::int64_t bytes_per_read = 1 << 20;

/// Takes an integer and `sequel` from the front of `text`.
template <class Integer>
bool take_integer(std::string_view& text, Integer& value, std::string_view sequel) {
    const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), value);
    text.remove_prefix(end - text.data());
    if (error != std::errc() || !text.starts_with(sequel)) return false;
    text.remove_prefix(sequel.size());
    return true;
}

}  // namespace

std::string read_trace_at(int file, std::int64_t offset, std::int64_t count) {
    checked(::lseek(file, offset, SEEK_SET), "read the trace");
    std::optional<std::string> bytes = read_up_to(file, count);
    if (!bytes) throw_errno("read the trace");
    return std::move(*bytes);
}

BatchIndex::BatchIndex(int file, std::int64_t size) : file_(file), unread_(size) {
    while (!end_ && unread_ > 0) read_further_back();
}

std::string BatchIndex::mark_of(const TraceBatch& batch) {
    return fmt::format("{}{}{}{}{}", before_process, batch.process, before_number, batch.number, after_number);
}

std::uint64_t BatchIndex::last_of(std::int64_t process) {
    while (!last_.contains(process) && unread_ > 0) read_further_back();
    return last_[process];
}

void BatchIndex::read_further_back() {
    const std::int64_t start = std::max<std::int64_t>(unread_ - bytes_per_read, 0);
    const std::string bytes = read_trace_at(file_, start, unread_ - start + longest_mark);
    for (std::size_t at = unread_ - start; at > 0;) {
        at = bytes.rfind(before_process, at - 1);
        if (at == std::string::npos) break;
        std::string_view rest = std::string_view(bytes).substr(at + before_process.size());
        TraceBatch batch;
        if (!take_integer(rest, batch.process, before_number) || !take_integer(rest, batch.number, after_number))
            continue;
        last_.try_emplace(batch.process, batch.number);
        if (!end_) end_ = start + std::ssize(bytes) - std::ssize(rest);
    }
    unread_ = start;
}

}  // namespace tutti::detail
