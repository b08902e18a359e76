// Reads JSON from outside in time that is linear in its length. It holds only one small entry in memory at a time, as
// a tree of a whole text can take thirty times the text's size.
#pragma once

#include <fmt/format.h>
#include <nlohmann/json.hpp>

#include <cstddef>
#include <cstdint>
#include <iterator>
#include <span>
#include <stdexcept>
#include <string>
#include <utility>
#include <vector>

namespace tutti::detail {

using Json = nlohmann::json;

/// The keys that lead from the root to a value. An element of an array has an empty key.
using JsonPath = std::span<const std::string>;

struct JsonLimits {
    std::size_t depth = 32;
    std::size_t entry_bytes = 1 << 20;  ///< Of a value that is read whole.
    std::size_t token_bytes = 1 << 20;  ///< Elsewhere, from the end of one string or number to the end of the next.
};

/// Its text is a clause, such as "it is nested more than 32 levels deep".
struct JsonBeyondLimits : std::runtime_error {
    using std::runtime_error::runtime_error;
};

class JsonVisitor {
public:
    enum class Treatment : std::uint8_t { enter, read_whole, skip };

    /// An object or an array begins, as the root or within one that was entered.
    virtual Treatment on_begin(JsonPath path, bool is_object) = 0;

    /// One that was entered ends.
    virtual void on_end(JsonPath /*path*/) {}

    /// One that was read whole, or a plain value that is the root or within one that was entered.
    virtual void on_value(JsonPath path, const Json& value) = 0;

protected:
    ~JsonVisitor() = default;
};

class JsonReader {
public:
    /// Returns false at the first byte that is not JSON, or if the text is incomplete. Throws `JsonBeyondLimits`, and
    /// whatever the visitor throws.
    template <class Iterator>
    static bool read(Iterator begin, Iterator end, JsonVisitor& visitor, const JsonLimits& limits = {}) {
        JsonReader reader(visitor, limits);
        return Json::sax_parse(Counting<Iterator>{begin, &reader}, Counting<Iterator>{end, &reader}, &reader);
    }

    // For the parser.
    bool null() { return take(nullptr); }
    bool boolean(bool value) { return take(value); }
    bool number_integer(std::int64_t value) { return take_token(value); }
    bool number_unsigned(std::uint64_t value) { return take_token(value); }
    bool number_float(double value, const std::string& /*text*/) { return take_token(value); }
    bool string(std::string& value) { return take_token(value); }
    static bool binary(Json::binary_t& /*value*/) { return false; }
    bool start_object(std::size_t /*size*/) { return begin(Json::value_t::object); }
    bool start_array(std::size_t /*size*/) { return begin(Json::value_t::array); }
    bool end_object() { return end(); }
    bool end_array() { return end(); }
    static bool parse_error(std::size_t /*at*/, const std::string& /*token*/, const Json::exception& /*error*/) {
        return false;
    }

    bool key(std::string& text) {
        if (skipped_ == 0) path_.back() = text;
        note_token();
        return true;
    }

private:
    template <class Iterator>
    struct Counting {
        using iterator_category = std::input_iterator_tag;
        using value_type = char;
        using difference_type = std::ptrdiff_t;
        using pointer = const char*;
        using reference = char;

        char operator*() const { return *position; }
        bool operator==(const Counting& other) const { return position == other.position; }

        Counting& operator++() {
            reader->count_byte();
            ++position;
            return *this;
        }

        Iterator position;
        JsonReader* reader;
    };

    JsonReader(JsonVisitor& visitor, const JsonLimits& limits) noexcept : visitor_(visitor), limits_(limits) {}
    ~JsonReader() { dismantle(entry_); }

    /// Leaves `value` empty. The destructor of a `Json` that is not empty allocates, and ends the process if that
    /// fails.
    // NOLINTNEXTLINE(bugprone-exception-escape): the iterators are valid
    static Json& dismantle(Json& value) noexcept {
        if (!value.is_structured()) return value;
        for (Json& part : value) dismantle(part);
        value.clear();
        return value;
    }

    void count_byte() {
        const std::size_t limit = open_.empty() ? limits_.token_bytes : limits_.entry_bytes;
        if (++bytes_ > limit) throw JsonBeyondLimits(fmt::format("it has an entry of more than {} MiB", limit >> 20));
    }

    /// The parser keeps all the text since the last string or number, so only those start the count of bytes anew.
    void note_token() noexcept {
        entry_has_token_ = !open_.empty();
        if (open_.empty()) bytes_ = 0;
    }

    template <class Value>
    bool take_token(const Value& value) {
        note_token();
        return take(value);
    }

    template <class Value>
    bool take(const Value& value) {
        if (!open_.empty()) {
            next_in_entry() = value;
        } else if (skipped_ == 0) {
            visitor_.on_value(path_, Json(value));
        }
        return true;
    }

    Json& next_in_entry() {
        Json& parent = *open_.back();
        return parent.is_object() ? dismantle(parent[path_.back()]) : parent.emplace_back();
    }

    bool begin(Json::value_t type) {
        using enum JsonVisitor::Treatment;
        if (path_.size() + skipped_ == limits_.depth)
            throw JsonBeyondLimits(fmt::format("it is nested more than {} levels deep", limits_.depth));
        if (!open_.empty()) {
            open_.push_back(&(next_in_entry() = Json(type)));
        } else if (const auto treatment = skipped_ > 0 ? skip : visitor_.on_begin(path_, type == Json::value_t::object);
                   treatment == skip) {
            ++skipped_;
            return true;
        } else if (treatment == read_whole) {
            open_.push_back(&(dismantle(entry_) = Json(type)));
        }
        path_.emplace_back();
        return true;
    }

    bool end() {
        if (skipped_ > 0) {
            --skipped_;
            return true;
        }
        path_.pop_back();
        if (open_.empty()) {
            visitor_.on_end(path_);
            return true;
        }
        open_.pop_back();
        if (!open_.empty()) return true;
        if (entry_has_token_) note_token();
        visitor_.on_value(path_, entry_);
        return true;
    }

    JsonVisitor& visitor_;
    JsonLimits limits_;
    std::vector<std::string> path_;
    std::size_t skipped_ = 0;  // the depth within what is skipped
    Json entry_;
    std::vector<Json*> open_;  // the objects and arrays of `entry_` that have not ended
    std::size_t bytes_ = 0;
    bool entry_has_token_ = false;
};

}  // namespace tutti::detail
