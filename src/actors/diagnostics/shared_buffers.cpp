#include "actors/diagnostics/shared_buffers.hpp"

#include "base/log.hpp"
#include "base/text.hpp"

namespace tutti::detail {

namespace {

/// Where the result of a plain collective goes on this rank, or null.
const std::byte* written_by(const Operation& operation, int rank) noexcept {
    const CollectiveArguments& arguments = operation.arguments;
    return arguments.collective == Collective::broadcast && arguments.root == rank ? nullptr : arguments.output.data;
}

bool is_plain(const Operation& operation) noexcept { return !operation.steps && operation.arguments.count > 0; }

}  // namespace

/// It looks only at the last collective of each lane, and at where buffers begin, which is cheap and finds the usual
/// slip.
[[gnu::noinline]] void warn_of_shared_buffer(RankContext& context, SetActor& set, const Operation& operation) {
    if (context.has_warned_of_buffers || operation.is_message() || !is_plain(operation)) return;
    const auto writes_into = [&](const Operation& writer, const Operation& other) {
        const std::byte* const written = written_by(writer, set.membership()->rank);
        return written != nullptr && (written == other.arguments.input.data || written == other.arguments.output.data);
    };
    for (const auto& lane : set.collectives().lanes()) {
        const Operation* const last = lane->operations().back();
        if (last == nullptr || !is_plain(*last)) continue;
        if (!writes_into(operation, *last) && !writes_into(*last, operation)) continue;
        context.has_warned_of_buffers = true;
        return log_warning(
            fmt::format("{} was given a buffer that still belongs to {}, so both results may be wrong: "
                        "await the first before calling the second",
                        set.title(operation), set.title(*last)));
    }
}

}  // namespace tutti::detail
