#include "train/named/request.hpp"

#include <utility>

#include "base/text.hpp"
#include "train/named/arguments.hpp"

namespace tutti::detail::named {

namespace {

CallTerms terms_of(const Call& call, const ConstBuffer& input, bool is_ragged) {
    const auto extents = input.shape().extents();
    return {.kind = call.kind,
            .type = input.type(),
            .element_size = input.element_size(),
            .row_extents = {extents.begin() + (extents.empty() ? 0 : 1), extents.end()},
            .count = is_ragged ? 0 : input.count(),
            .op = call.op,
            .prescale = call.prescale,
            .postscale = call.postscale,
            .root = call.root};
}

}  // namespace

NamedRequest::NamedRequest(std::string_view name, const Call& call, const ConstBuffer& in, const Buffer& out,
                           const ProcessSet& set, tutti::Promise made)
    : input(in),
      output(out),
      promise(std::move(made)),
      deadline(after(since, call.timeout.count() > 0 ? call.timeout : set.timeout())),
      next_warning(after(since, set.stall_warning())) {
    if (call.more != nullptr) {
        splits.assign(call.more->splits.begin(), call.more->splits.end());
        sink = call.more->sink;
    }
    const std::string_view path = call.where.file_name();
    submission = {.name = std::string(name),
                  .terms = terms_of(call, in, sink != nullptr),
                  .on_device = in.on_device() || out.on_device(),
                  .bad_argument = fault_in(call, in, out, set),
                  .place = fmt::format("{}:{}", path.substr(path.rfind('/') + 1), call.where.line())};
    // Shapes that the terms leave out may differ between members.
    output = out.slice(0, out.count());
    if (submission.terms.row_extents.empty()) input = in.slice(0, in.count());
}

}  // namespace tutti::detail::named
