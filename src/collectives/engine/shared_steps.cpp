#include "collectives/engine/shared_steps.hpp"

#include <utility>

#include "base/copy.hpp"

namespace tutti::detail {

namespace {

template <class Work>
void share_among(Helpers* helpers, std::size_t count, std::size_t item_bytes, const Work& work) noexcept {
    helpers != nullptr ? helpers->share(count, item_bytes, work) : work(0, count);
}

/// An `Operand` or a `Target`, from its value `first` on.
template <class Values>
Values values_from(std::size_t first, Values values, const Reduction& reduction) noexcept {
    values.data += first * reduction.size_in(values.form);
    return values;
}

[[gnu::noinline]] void reduce_shared(Helpers& helpers, const StepTransfer& receive,
                                     std::span<const std::byte> message) noexcept {
    const Reduction& reduction = *receive.reduction;
    const StepForms& forms = receive.forms;
    const Target to{receive.to, forms.to, forms.streams};
    Operand left{receive.from, forms.from};
    Operand right{message.data(), forms.sent};
    if (forms.message_first) std::swap(left, right);
    const std::size_t size = reduction.size_in(forms.sent);
    helpers.share(message.size() / size, size, [&](std::size_t first, std::size_t count) {
        reduction.combine(values_from(first, to, reduction), values_from(first, left, reduction),
                          values_from(first, right, reduction), count);
    });
}

}  // namespace

[[gnu::noinline]] void copy_shared(Helpers* helpers, Target to, std::span<const std::byte> from) noexcept {
    if (to.data == from.data()) return;
    share_among(helpers, from.size(), 1, [&](std::size_t first, std::size_t size) {
        if (to.streams) return stream_copy(to.data + first, from.data() + first, size);
        copy_bytes(to.data + first, from.data() + first, size);
    });
}

void convert_shared(Helpers* helpers, const Reduction& reduction, Target to, Operand from, std::size_t count) noexcept {
    share_among(helpers, count, reduction.size_in(to.form), [&](std::size_t first, std::size_t length) {
        reduction.convert(values_from(first, to, reduction), values_from(first, from, reduction), length);
    });
}

void store_shared(Helpers* helpers, StepTransfer& receive, std::span<const std::byte> message) noexcept {
    if (helpers == nullptr || !helpers->would_share(message.size()) || !receive.scattered.empty())
        return receive.store(message);
    if (receive.reduction == nullptr)
        return copy_shared(helpers, {receive.to, receive.forms.to, receive.forms.streams}, message);
    if (receive.reduction->combiner() != nullptr) return receive.store(message);
    reduce_shared(*helpers, receive, message);
}

}  // namespace tutti::detail
