#include "bootstrap/tuning_text.hpp"

#include <tutti/error.hpp>

#include <boost/algorithm/string/case_conv.hpp>
#include <boost/tokenizer.hpp>

#include <algorithm>
#include <optional>

#include "base/number.hpp"
#include "base/text.hpp"
#include "base/user_text.hpp"

namespace tutti::detail {

namespace {

constexpr std::string_view format_name = "tutti-tuning";
constexpr int format_version = 1;
constexpr std::string_view size_units = "kmg";
constexpr long long largest_shape = 1 << 20;

using LineWords = std::vector<std::string>;

[[noreturn]] void bad_table(const std::string& cause) { throw Error(Errc::invalid_argument, cause); }

/// In lower case, and without the comment.
LineWords words_of(std::string_view line) {
    const std::string text = boost::to_lower_copy(line_content(line), std::locale::classic());
    const boost::tokenizer<boost::char_separator<char>> words(text, boost::char_separator(" \t"));
    return {words.begin(), words.end()};
}

void check_version(const LineWords& words) {
    if (words.size() != 2 || words[0] != format_name)
        bad_table(fmt::format("a tuning table starts with the line `{} {}`", format_name, format_version));
    if (number_in<int>(words[1]) == format_version) return;
    bad_table(fmt::format("the table is of version {}, but this tutti reads version {}: upgrade it, or tune again",
                          excerpt(words[1]), format_version));
}

SetShape parse_shape(const LineWords& words) {
    constexpr std::string_view group_key = "group_size=";
    SetShape shape;
    long long size = 0;
    for (const std::string_view word : std::span(words).subspan(1)) {
        const std::size_t cross = std::min(word.find('x'), word.size());
        const int count = number_in<int>(word.substr(0, cross)).value_or(0);
        const int members = number_in<int>(word.substr(std::min(cross + 1, word.size()))).value_or(0);
        const int group_size =
            word.starts_with(group_key) ? number_in<int>(word.substr(group_key.size())).value_or(0) : 0;
        if (word == "crowded") {
            shape.oversubscribed = true;
        } else if (group_size > 0 && shape.group_size == 0) {
            shape.group_size = group_size;
        } else if (count > 0 && members > 0) {
            size += static_cast<long long>(count) * members;
            if (size > largest_shape) bad_table(fmt::format("a shape has at most {} ranks", largest_shape));
            shape.add({count, members});
        } else {
            bad_table(
                fmt::format("{} is not part of a shape: write 2x8 for two hosts of eight ranks, and then "
                            "`crowded` or `group_size=N` if they apply",
                            excerpt(word)));
        }
    }
    if (shape.hosts.empty()) bad_table("the shape has no hosts: write `shape 2x8` for two hosts of eight ranks");
    return shape;
}

std::size_t parse_size(std::string_view word) {
    if (word == "max") return no_size_limit;
    const std::size_t unit = size_units.find(word.back());
    const std::size_t shift = unit == std::string_view::npos ? 0 : 10 * (unit + 1);
    const auto count = number_in<std::size_t>(word.substr(0, word.size() - (shift > 0 ? 1 : 0)));
    if (count && *count <= no_size_limit >> shift) return *count << shift;
    bad_table(fmt::format("{} is not a size: write a whole number such as 512, 12K or 3M, or max", excerpt(word)));
}

Collective parse_collective(std::string_view word) {
    std::vector<std::string_view> names;
    for (const Algorithm& algorithm : algorithms()) {
        const std::string_view name = collective_name(algorithm.collective);
        if (name == word) return algorithm.collective;
        if (std::ranges::count(names, name) == 0) names.push_back(name);
    }
    bad_table(fmt::format("{} is neither `shape` nor one of {}", excerpt(word), fmt::join(names, ", ")));
}

const Algorithm& parse_algorithm(Collective collective, std::string_view word) {
    if (const Algorithm* found = find_algorithm(collective, word)) return *found;
    std::vector<std::string_view> names;
    for (const Algorithm& algorithm : algorithms()) {
        if (algorithm.collective == collective) names.push_back(algorithm.name);
    }
    bad_table(fmt::format("{} has no algorithm {}: give one of {}", collective_name(collective), excerpt(word),
                          fmt::join(names, ", ")));
}

TuningRule parse_rule(const LineWords& words) {
    const Collective collective = parse_collective(words[0]);
    if (words.size() != 4) bad_table("a rule has a collective, two sizes and an algorithm: `allreduce 12K 3M ring`");
    const TuningRule rule{&parse_algorithm(collective, words[3]), parse_size(words[1]), parse_size(words[2])};
    if (rule.from >= rule.below) bad_table("the first size must be less than the second");
    if (ignores_size(collective) && (rule.from != 0 || rule.below != no_size_limit))
        bad_table(fmt::format("the choice for {} cannot depend on the size: give the sizes 0 and max", words[0]));
    return rule;
}

/// Takes a table line by line.
class TableReader {
public:
    explicit TableReader(std::string_view source) : source_(source) {}

    /// Returns whether the line is a shape or a rule, which is then the table's last.
    bool read(std::string_view line) {
        ++line_number_;
        try {
            return read_words(words_of(line));
        } catch (const Error& error) {
            bad_table(fmt::format("the tuning table {}, line {}: {}", quote(source_), line_number_, error.what()));
        }
    }

    bool has_version() const noexcept { return has_version_; }
    const TuningTable& table() const noexcept { return table_; }

private:
    bool read_words(const LineWords& words) {
        if (words.empty()) return false;
        if (!has_version_ || words[0] == format_name) {  // it recurs where files have been joined
            check_version(words);
            has_version_ = true;
            return false;
        }
        if (words[0] == "shape") {
            add(parse_shape(words));
        } else {
            add(parse_rule(words));
        }
        return true;
    }

    void add(const SetShape& shape) {
        if (find_entry(table_, shape) != nullptr) bad_table(fmt::format("`{}` is there twice", shape_text(shape)));
        table_.push_back({shape});
    }

    void add(const TuningRule& rule) {
        if (table_.empty()) bad_table("a rule needs a line such as `shape 2x8` before it");
        for (const TuningRule& other : table_.back().rules) {
            if (other.algorithm->collective != rule.algorithm->collective) continue;
            if (other.from >= rule.below || rule.from >= other.below) continue;
            bad_table(fmt::format("its sizes overlap those of the rule from {} to {}", size_text(other.from),
                                  size_text(other.below)));
        }
        table_.back().rules.push_back(rule);
    }

    std::string_view source_;
    int line_number_ = 0;
    bool has_version_ = false;
    TuningTable table_;
};

}  // namespace

TuningTable parse_tuning(std::string_view text, std::string_view source) {
    TableReader reader(source);
    for (const std::string_view line : split_lines(text)) reader.read(line);
    if (reader.has_version()) return reader.table();
    bad_table(fmt::format("the tuning table {} is empty: `tutti bench --tune` writes one", quote(source)));
}

std::string size_text(std::size_t bytes) {
    if (bytes == no_size_limit) return "max";
    std::string unit;
    for (const char letter : size_units) {
        if (bytes == 0 || bytes % 1024 != 0) break;
        bytes /= 1024;
        unit.assign(1, static_cast<char>(letter - 'a' + 'A'));
    }
    return fmt::format("{}{}", bytes, unit);
}

std::string shape_text(const SetShape& shape) {
    std::string text = "shape";
    for (const auto& [count, members] : shape.hosts) text += fmt::format(" {}x{}", count, members);
    if (shape.oversubscribed) text += " crowded";
    if (shape.group_size > 0) text += fmt::format(" group_size={}", shape.group_size);
    return text;
}

std::string rule_text(const TuningRule& rule) {
    return fmt::format("{:<14} {:>6} {:>6}  {}", collective_name(rule.algorithm->collective), size_text(rule.from),
                       size_text(rule.below), rule.algorithm->name);
}

std::string tuning_text(const TuningTable& table) {
    std::string text = fmt::format("{} {}\n", format_name, format_version);
    for (const TuningEntry& entry : table) {
        text += shape_text(entry.shape) + '\n';
        for (const TuningRule& rule : entry.rules) text += rule_text(rule) + '\n';
    }
    return text;
}

std::string with_rules(std::string_view text, std::string_view source, const SetShape& shape,
                       std::span<const Collective> collectives, std::span<const std::string> lines) {
    TableReader reader(source);
    std::vector<std::string> kept;
    std::optional<std::ptrdiff_t> entry_end;
    for (const std::string_view line : split_lines(text)) {
        const bool is_of_shape = reader.read(line) && reader.table().back().shape == shape;
        const bool is_rule = is_of_shape && !reader.table().back().rules.empty();
        if (!is_rule || std::ranges::count(collectives, reader.table().back().rules.back().algorithm->collective) == 0)
            kept.emplace_back(line);
        if (is_of_shape) entry_end = std::ssize(kept);
    }
    if (!reader.has_version()) {
        kept.push_back(fmt::format("{} {}", format_name, format_version));
        kept.emplace_back(
            "# A shape is HOSTSxRANKS. A rule is a collective, from which size, below which, and an algorithm.");
    }
    if (!entry_end) kept.insert(kept.end(), {"", shape_text(shape)});
    kept.insert(kept.begin() + entry_end.value_or(std::ssize(kept)), lines.begin(), lines.end());
    return fmt::format("{}\n", fmt::join(kept, "\n"));
}

}  // namespace tutti::detail
