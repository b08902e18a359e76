// Mistakes that a set's actor notices only when timing lets it. So it warns of them, and fails nothing.
#include "actors/sets/set_actor.hpp"
#include "base/log.hpp"
#include "base/text.hpp"

namespace tutti::detail {

namespace {

/// Where the result of a plain collective goes on this rank, or null.
const std::byte* written_by(const Operation& operation, int rank) noexcept {
    const CollectiveArguments& arguments = operation.arguments;
    return arguments.collective == Collective::broadcast && arguments.root == rank ? nullptr : arguments.output.data;
}

bool is_plain(const Operation& operation) noexcept {
    return !operation.procedure && !operation.device_operation && operation.arguments.count > 0;
}

}  // namespace

/// It looks only at the last collective of each lane, and at where buffers begin, which is cheap and finds the usual
/// slip.
[[gnu::noinline]] void SetActor::warn_of_shared_buffer(const Operation& operation) {
    if (context_.has_warned_of_buffers || operation.sequence == never || !is_plain(operation)) return;
    const auto writes_into = [&](const Operation& writer, const Operation& other) {
        const std::byte* const written = written_by(writer, membership_->rank);
        return written != nullptr && (written == other.arguments.input.data || written == other.arguments.output.data);
    };
    for (const auto& lane : lanes_) {
        const Operation* const last = lane->operations().back();
        if (last == nullptr || !is_plain(*last)) continue;
        if (!writes_into(operation, *last) && !writes_into(*last, operation)) continue;
        context_.has_warned_of_buffers = true;
        return log_warning(
            fmt::format("{} was given a buffer that still belongs to {}, so both results may be wrong: "
                        "await the first before calling the second",
                        title(operation), title(*last)));
    }
}

}  // namespace tutti::detail
