#include "base/log_queue.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <cstring>
#include <utility>

namespace tutti::detail {

void LogQueue::push(const LogRecord& record) noexcept {
    const std::string_view message(record.message.data(), std::min(record.message.size(), longest_message));
    const std::size_t limit = record.level >= LogLevel::error ? capacity : capacity - reserve;
    if (end_ - begin_ + message.size() + overhead > limit) {
        ++dropped_;
        return;
    }
    if (end_ + message.size() + overhead > capacity) {
        std::memmove(bytes_.data(), bytes_.data() + begin_, end_ - begin_);
        end_ -= std::exchange(begin_, 0);
    }
    report_drops();
    append({record.level, record.rank, message});
}

// NOLINTNEXTLINE(bugprone-exception-escape): the formats are valid, and write to a plain array
void LogQueue::append(const LogRecord& record) noexcept {
    char* const line = bytes_.data() + end_ + sizeof(Header);
    char* const message =
        record.rank >= 0 ? fmt::format_to(line, "tutti: rank {}: ", record.rank) : fmt::format_to(line, "tutti: ");
    *std::ranges::copy(record.message, message).out = '\n';
    const auto prefix_size = static_cast<std::size_t>(message - line);
    const Header header{record.level, record.rank, prefix_size, prefix_size + record.message.size() + 1};
    std::memcpy(bytes_.data() + end_, &header, sizeof header);
    end_ += sizeof header + header.line_size;
    ++pushed_;
}

// NOLINTNEXTLINE(bugprone-exception-escape): as above
void LogQueue::report_drops() noexcept {
    if (dropped_ == 0) return;
    std::array<char, 128> text{};
    const char* const end = fmt::format_to(text.data(), "the log was not read in time, and lacks {} record{} here",
                                           dropped_, dropped_ == 1 ? "" : "s");
    dropped_ = 0;
    append({LogLevel::warning, -1, {text.data(), end}});
}

LogQueue::Entry LogQueue::entry_at(const char* start) noexcept {
    Header header{};
    std::memcpy(&header, start, sizeof header);
    const char* const line = start + sizeof header;
    return {{header.level, header.rank, {line + header.prefix_size, line + header.line_size - 1}},
            {line, header.line_size}};
}

LogQueue::Entry LogQueue::take() noexcept {
    const Entry first = entry_at(bytes_.data() + begin_);
    std::memcpy(taken_.data(), bytes_.data() + begin_, sizeof(Header) + first.line.size());
    pop(first);
    return entry_at(taken_.data());
}

void LogQueue::move_all_to(LogQueue& other) noexcept {
    while (!empty()) {
        const Entry first = entry_at(bytes_.data() + begin_);
        other.push(first.record);
        pop(first);
    }
}

void LogQueue::pop(const Entry& first) noexcept {
    begin_ += sizeof(Header) + first.line.size();
    ++popped_;
    if (!empty()) return;
    begin_ = end_ = 0;
    report_drops();
}

void LogQueue::clear() noexcept {
    begin_ = end_ = 0;
    dropped_ = 0;
    popped_ = pushed_;
}

}  // namespace tutti::detail
