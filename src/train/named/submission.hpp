// What members tell each other about a name, and the words for what they find.
#pragma once

#include <tutti/detail/call_checks.hpp>
#include <tutti/error.hpp>

#include <optional>
#include <span>
#include <string>
#include <string_view>

namespace tutti::detail::named {

/// One member's submission of a name.
struct Submission {
    std::string name;
    CallFields fields;
    bool on_device = false;
    std::string bad_argument;  ///< What is wrong with the arguments, if anything. It follows "rank 3 ".
    std::string place;         ///< In the source.
};

void tutti_serialize(auto& archive, Submission& submission) {
    archive(submission.name, submission.fields, submission.on_device, submission.bad_argument, submission.place);
}

/// `allreduce "loss" on {0-3}`. `members` are world ranks, here and below.
std::string title_of(const Submission& submission, std::span<const int> members);

/// `rank 2 has not submitted "a", "b"`.
std::string absence_text(std::span<const int> ranks, std::span<const std::string_view> names);

/// Why the operation cannot run, given each member's submission.
std::optional<Error> find_error(std::span<const Submission* const> submissions, std::span<const int> members);

}  // namespace tutti::detail::named
