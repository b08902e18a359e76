#include "train/named/submission.hpp"

#include <algorithm>
#include <array>
#include <utility>

#include "base/text.hpp"

namespace tutti::detail::named {

namespace {

constexpr std::size_t names_listed = 8;
constexpr std::size_t values_listed = 4;

std::string_view kind_text(Kind kind) {
    switch (kind) {
    case Kind::allreduce: return "allreduce";
    case Kind::reduce_scatter: return "reduce_scatter";
    case Kind::broadcast: return "broadcast";
    case Kind::allgather: return "allgather";
    case Kind::alltoall: return "alltoall";
    case Kind::allgather_ragged: return "allgather_ragged";
    default: return "alltoall_ragged";
    }
}

struct Field {
    std::string_view name;
    std::string value;
};

using Fields = std::array<Field, 8>;

Fields fields_of(const CallTerms& terms) {
    const bool is_opaque = terms.type == ElementType::opaque;
    return {{
        {"operation", std::string(kind_text(terms.kind))},
        {"element type", is_opaque ? fmt::format("{}-byte", terms.element_size) : std::string(name_of(terms.type))},
        {"shape of a row", fmt::format("[{}]", fmt::join(terms.row_extents, "x"))},
        {"count", fmt::to_string(terms.count)},
        {"op", std::string(name_of(terms.op))},
        {"prescale", fmt::to_string(terms.prescale)},
        {"postscale", fmt::to_string(terms.postscale)},
        {"root", fmt::to_string(terms.root)},
    }};
}

/// The members that passed one value.
struct Camp {
    std::string_view value;
    std::string_view place;
    std::vector<int> ranks;
};

/// The largest camp counts as right.
Error mismatch_between(std::vector<Camp> camps, std::string_view title, std::string_view field) {
    std::ranges::sort(camps, {},
                      [](const Camp& camp) { return std::pair(-std::ssize(camp.ranks), camp.ranks.front()); });
    std::vector<std::string> parts;
    std::vector<int> blamed;
    for (const Camp& camp : camps) {
        if (!parts.empty()) blamed.insert(blamed.end(), camp.ranks.begin(), camp.ranks.end());
        if (parts.size() < values_listed)
            parts.push_back(fmt::format("{} on {} ({})", camp.value, ranks_text(camp.ranks), camp.place));
    }
    if (camps.size() > values_listed) parts.emplace_back("and others");
    std::ranges::sort(blamed);
    return {Errc::mismatch, fmt::format("{}: members disagree on the {}: {}", title, field, fmt::join(parts, "; ")),
            blamed};
}

std::optional<Error> mismatch_in(std::span<const Submission* const> submissions, std::span<const int> members) {
    std::vector<Fields> fields;
    for (const Submission* submission : submissions) fields.push_back(fields_of(submission->terms));
    for (std::size_t index = 0; index < fields.front().size(); ++index) {
        std::vector<Camp> camps;
        for (std::size_t rank = 0; rank < submissions.size(); ++rank) {
            const std::string_view value = fields[rank][index].value;
            auto camp = std::ranges::find(camps, value, &Camp::value);
            if (camp == camps.end()) camp = camps.insert(camp, {value, submissions[rank]->place, {}});
            camp->ranks.push_back(members[rank]);
        }
        if (camps.size() > 1)
            return mismatch_between(std::move(camps), title_of(*submissions.front(), members),
                                    fields.front()[index].name);
    }
    return std::nullopt;
}

}  // namespace

std::string title_of(const Submission& submission, std::span<const int> members) {
    return fmt::format("{} {} on {{{}}}", kind_text(submission.terms.kind), quote(submission.name), runs_text(members));
}

std::string names_text(std::span<const std::string_view> names) {
    std::vector<std::string> quoted;
    for (const std::string_view name : names.first(std::min(names.size(), names_listed))) quoted.push_back(quote(name));
    std::string text = fmt::to_string(fmt::join(quoted, ", "));
    if (names.size() > names_listed) text += fmt::format(" and {} more", names.size() - names_listed);
    return text;
}

std::string absence_text(std::span<const int> ranks, std::span<const std::string_view> names) {
    return fmt::format("{} {} not submitted {}", ranks_text(ranks), ranks.size() == 1 ? "has" : "have",
                       names_text(names));
}

std::optional<Error> find_error(std::span<const Submission* const> submissions, std::span<const int> members) {
    std::string message;
    std::vector<int> faulty;
    for (std::size_t rank = 0; rank < submissions.size(); ++rank) {
        const Submission& submission = *submissions[rank];
        if (submission.bad_argument.empty()) continue;
        if (faulty.empty())
            message = fmt::format("{} ({}): rank {} {}", title_of(submission, members), submission.place, members[rank],
                                  submission.bad_argument);
        faulty.push_back(members[rank]);
    }
    if (!faulty.empty()) return Error(Errc::invalid_argument, message, faulty);
    if (std::ranges::all_of(
            submissions, [&](const Submission* submission) { return submission->terms == submissions.front()->terms; }))
        return std::nullopt;
    return mismatch_in(submissions, members);
}

}  // namespace tutti::detail::named
