#pragma once

#include <tutti/log.hpp>

#include <array>
#include <cstddef>
#include <cstdint>
#include <string_view>

namespace tutti::detail {

/// The records that wait to be written, in order, in memory of a fixed size. It allocates nothing, so a lack of memory
/// can be logged. The caller guards it with a lock.
class LogQueue {
public:
    static constexpr std::size_t capacity = 1 << 20;

    /// So much is kept for errors, which warnings must not crowd out.
    static constexpr std::size_t reserve = capacity / 4;

    /// A longer message is cut.
    static constexpr std::size_t longest_message = reserve / 2;

    struct Entry {
        LogRecord record;
        std::string_view line;  ///< "tutti: rank R: ", the message and a newline.
    };

    /// Records that do not fit are dropped, and a warning that counts them takes their place.
    void push(const LogRecord& record) noexcept;

    bool empty() const noexcept { return begin_ == end_; }

    /// Takes out the first entry. It stays valid until the next `take`, whatever else is called.
    Entry take() noexcept;

    void move_all_to(LogQueue& other) noexcept;

    void clear() noexcept;

    /// How many entries have ever been queued, and how many of them have been taken out.
    std::uint64_t pushed() const noexcept { return pushed_; }
    std::uint64_t popped() const noexcept { return popped_; }

private:
    static constexpr std::size_t overhead = 256;  // of headers, prefixes and the warning of drops

    struct Header {
        LogLevel level;
        int rank;
        std::size_t prefix_size;
        std::size_t line_size;
    };

    void append(const LogRecord& record) noexcept;
    void report_drops() noexcept;
    void pop(const Entry& first) noexcept;
    static Entry entry_at(const char* start) noexcept;

    std::array<char, capacity> bytes_{};
    std::array<char, longest_message + overhead> taken_{};
    std::size_t begin_ = 0;
    std::size_t end_ = 0;
    std::uint64_t pushed_ = 0;
    std::uint64_t popped_ = 0;
    std::uint64_t dropped_ = 0;  // since the last entry
};

}  // namespace tutti::detail
