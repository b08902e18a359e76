#include "train/named/request.hpp"

#include <tutti/detail/device.hpp>

#include <utility>

namespace tutti::detail::named {

namespace {

/// The set's own checks come before the set sees the call, since a set that refuses a call fails for good.
std::string find_bad_named_argument(const ProcessSet& set, const Call& call) {
    if (!call.name.empty()) return "passed a second name among the options";
    for (const View* buffer : {&call.input, &call.output}) {
        if (is_on_per_thread_stream(*buffer))
            return "passed a buffer on the per-thread default stream, which another thread cannot use; create a stream";
    }
    return find_bad_argument(Access::handle_of(set), call);
}

}  // namespace

NamedRequest::NamedRequest(std::string_view name, Call call, const ConstBuffer& in, const Buffer& out,
                           const ProcessSet& set, tutti::Promise made)
    : input(in),
      output(out),
      promise(std::move(made)),
      deadline(after(since, call.timeout.count() > 0 ? call.timeout : set.timeout())),
      next_warning(after(since, call.timeout == forever ? forever : set.stall_warning())) {
    if (call.more != nullptr) {
        splits.assign(call.more->splits.begin(), call.more->splits.end());
        sink = call.more->sink;
    }
    call.input = view_of(in);
    if (sink == nullptr) call.output = view_of(out);
    submission = {.name = std::string(name),
                  .fields = fields_of(call),
                  .on_device = in.on_device() || out.on_device(),
                  .bad_argument = find_bad_named_argument(set, call),
                  .place = place_text(call.where)};
    // Shapes that the fields leave out may differ between members.
    output = out.slice(0, out.count());
    if (submission.fields.row_extents.empty()) input = in.slice(0, in.count());
}

}  // namespace tutti::detail::named
