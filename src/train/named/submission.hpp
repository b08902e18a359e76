// What members tell each other about a name, and the words for what they find.
#pragma once

#include <tutti/detail/call.hpp>
#include <tutti/error.hpp>

#include <cstddef>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

namespace tutti::detail::named {

/// What members must agree on.
struct CallTerms {
    bool operator==(const CallTerms&) const = default;

    Kind kind = Kind::allreduce;
    ElementType type = ElementType::opaque;
    std::size_t element_size = 0;
    std::vector<std::size_t> row_extents;
    std::size_t count = 0;  ///< Zero for a ragged operation.
    Op op = Op::sum;
    double prescale = 1;
    double postscale = 1;
    int root = 0;
};

void tutti_serialize(auto& archive, CallTerms& terms) {
    archive(terms.kind, terms.type, terms.element_size, terms.row_extents, terms.count, terms.op, terms.prescale,
            terms.postscale, terms.root);
}

/// One member's submission of a name.
struct Submission {
    std::string name;
    CallTerms terms;
    bool on_device = false;
    std::string bad_argument;  ///< What is wrong with the arguments, if anything. It follows "rank 3 ".
    std::string place;         ///< In the source.
};

void tutti_serialize(auto& archive, Submission& submission) {
    archive(submission.name, submission.terms, submission.on_device, submission.bad_argument, submission.place);
}

/// `allreduce "loss" on {0-3}`. `members` are world ranks, here and below.
std::string title_of(const Submission& submission, std::span<const int> members);

/// The first few in quotes, and how many more there are.
std::string names_text(std::span<const std::string_view> names);

/// `rank 2 has not submitted "a", "b"`.
std::string absence_text(std::span<const int> ranks, std::span<const std::string_view> names);

/// Why the operation cannot run, given each member's claim.
std::optional<Error> find_error(std::span<const Submission* const> submissions, std::span<const int> members);

}  // namespace tutti::detail::named
