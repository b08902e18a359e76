#include "train/named/submission.hpp"

#include <algorithm>

#include "base/text.hpp"

namespace tutti::detail::named {

std::string title_of(const Submission& submission, std::span<const int> members) {
    return fmt::format("{} {} on {{{}}}", name_of(submission.fields.kind), quote(submission.name), runs_text(members));
}

std::string absence_text(std::span<const int> ranks, std::span<const std::string_view> names) {
    return fmt::format("{} {} not submitted {}", ranks_text(ranks), ranks.size() == 1 ? "has" : "have",
                       names_text(names));
}

std::optional<Error> find_error(std::span<const Submission* const> submissions, std::span<const int> members) {
    std::string message;
    std::vector<int> faulty;
    std::vector<MemberCall> calls;
    for (std::size_t rank = 0; rank < submissions.size(); ++rank) {
        const Submission& submission = *submissions[rank];
        calls.push_back({members[rank], submission.fields, submission.place});
        if (submission.bad_argument.empty()) continue;
        if (faulty.empty())
            message = fmt::format("{} ({}): rank {} {}", title_of(submission, members), submission.place, members[rank],
                                  submission.bad_argument);
        faulty.push_back(members[rank]);
    }
    if (!faulty.empty()) return Error(Errc::invalid_argument, message, faulty);
    return compare_calls(title_of(*submissions.front(), members), calls);
}

}  // namespace tutti::detail::named
