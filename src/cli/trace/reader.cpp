#include "cli/trace/reader.hpp"

#include <tutti/error.hpp>

#include <fmt/format.h>

#include <algorithm>
#include <iterator>
#include <map>

#include "base/json_reader.hpp"

namespace tutti::detail::summary {

namespace {

constexpr const char* not_ours = "is not a trace that tutti wrote";

[[noreturn]] void reject(const std::string& problem) { throw Error(Errc::invalid_argument, problem); }

/// A missing one is null.
const Json& member(const Json& object, const char* key) {
    static const Json null;
    const auto found = object.find(key);
    return found != object.end() ? *found : null;
}

std::string text_at(const Json& object, const char* key) {
    const Json& value = member(object, key);
    return value.is_string() ? value.get<std::string>() : std::string();
}

template <class Integer>
Integer integer_at(const Json& object, const char* key, Integer otherwise = 0) {
    const Json& value = member(object, key);
    return value.is_number_integer() ? value.get<Integer>() : otherwise;
}

class Reader final : JsonVisitor {
public:
    explicit Reader(SliceSink& sink) noexcept : sink_(sink) {}

    Notices read(std::istream& file) {
        try {
            notices_.is_cut_off = !JsonReader::read(std::istreambuf_iterator(file), {}, *this);
        } catch (const JsonBeyondLimits& error) {
            reject(fmt::format("{}: {}", not_ours, error.what()));
        }
        if (!is_ours_) reject(not_ours);
        for (auto& [track, slice] : open_) {
            slice.until = last_seen_[track.first];
            sink_.on_slice(slice);
        }
        return notices_;
    }

private:
    Treatment on_begin(JsonPath path, bool is_object) override {
        if (!path.empty()) return is_object ? Treatment::read_whole : Treatment::skip;
        if (is_object) reject(not_ours);
        return Treatment::enter;
    }

    void on_value(JsonPath /*path*/, const Json& value) override {
        if (value.is_object()) take(value);
    }

    void take(const Json& event) {
        const std::string phase = text_at(event, "ph");
        const std::string name = text_at(event, "name");
        if (!is_ours_) return take_first(name, member(event, "args"));
        const std::pair track{integer_at<std::int64_t>(event, "pid"), integer_at<std::int64_t>(event, "tid")};
        if (phase == "M" && name == trace_notice::full) notices_.is_full = true;
        if (track.first <= 0) return;
        last_seen_[track.first] = std::max(last_seen_[track.first], time_of(event));
        if (phase == "B") {
            open_[track] = begun(event, name, TracedRank::of(track.first));
        } else if (phase == "E") {
            end(event, open_.extract(track));
        } else if (name == trace_notice::dropped) {
            notices_.dropped += static_cast<double>(integer_at<std::int64_t>(member(event, "args"), "count"));
        } else if (name == "process_name") {
            sink_.on_process(TracedRank::of(track.first));
        }
    }

    void take_first(const std::string& name, const Json& details) {
        if (name != trace_notice::first) reject(not_ours);
        if (const int format = integer_at<int>(details, "format"); format != trace_format)
            reject(fmt::format("is in format {}, but this version of tutti reads format {}", format, trace_format));
        is_ours_ = true;
    }

    static double time_of(const Json& event) {
        const Json& microseconds = member(event, "ts");
        return microseconds.is_number() ? microseconds.get<double>() / 1e6 : 0;
    }

    static Slice begun(const Json& event, const std::string& name, TracedRank process) {
        const Json& details = member(event, "args");
        return {.process = process,
                .category = text_at(event, "cat"),
                .name = name,
                .begin = time_of(event),
                .set = text_at(details, "set"),
                .set_id = text_at(details, "id"),
                .place = text_at(details, "at"),
                .bytes = static_cast<double>(integer_at<std::int64_t>(details, "bytes")),
                .members = integer_at<int>(details, "members"),
                .number = integer_at(details, "number", integer_at<std::int64_t>(details, "tag")),
                .to = integer_at(details, "to", -1),
                .from = integer_at(details, "from", -1)};
    }

    using OpenSlices = std::map<std::pair<std::int64_t, std::int64_t>, Slice>;

    void end(const Json& event, OpenSlices::node_type open) {
        const Json& details = member(event, "args");
        if (open.empty() || integer_at<int>(details, "withdrawn") != 0) return;
        Slice& slice = open.mapped();
        slice.end = slice.until = time_of(event);
        slice.error = text_at(details, "error");
        slice.from = integer_at(details, "from", slice.from);
        slice.bytes = static_cast<double>(integer_at(details, "bytes", static_cast<std::int64_t>(slice.bytes)));
        sink_.on_slice(slice);
    }

    SliceSink& sink_;
    OpenSlices open_;
    std::map<std::int64_t, double> last_seen_;
    Notices notices_;
    bool is_ours_ = false;
};

}  // namespace

Notices read_trace(std::istream& file, SliceSink& sink) { return Reader(sink).read(file); }

}  // namespace tutti::detail::summary
