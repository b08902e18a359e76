// The parts of encoding and decoding values that do not depend on their type.
#include <tutti/value.hpp>

#include <algorithm>

#include "base/text.hpp"

namespace tutti::detail {

std::string describe_struct(std::size_t size, const std::vector<std::string>& fields) {
    std::string text = fmt::format("{}-byte", size);
    for (auto first = fields.begin(), end = first; first != fields.end(); first = end) {
        end = std::find_if(first, fields.end(), [&](const std::string& field) { return field != *first; });
        text += (first == fields.begin() ? "{" : ",") + *first;
        if (end - first > 1) text += fmt::format("*{}", end - first);
    }
    return fields.empty() ? text : text + "}";
}

View ValueEncoder::view() const noexcept { return view_of(bytes); }

void ValueEncoder::append(const void* data, std::size_t size) {
    const auto* const first = static_cast<const std::byte*>(data);
    bytes.insert(bytes.end(), first, first + size);
}

const std::byte* ValueDecoder::take(std::uint64_t count, std::size_t size) {
    if (count > rest_.size() / size) refuse("claims more bytes than arrived");
    return std::exchange(rest_, rest_.subspan(count * size)).data();
}

void ValueDecoder::refuse(const char* problem) const {
    throw Error(Errc::invalid_argument,
                fmt::format("the value from rank {} {}: members must pass the same type, and tutti_serialize must read "
                            "what it writes",
                            sender_, problem),
                {sender_});
}

}  // namespace tutti::detail
