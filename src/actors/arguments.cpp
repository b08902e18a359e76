#include "actors/arguments.hpp"

#include <cstdint>

#include "base/text.hpp"

namespace tutti::detail {

namespace {

constexpr std::size_t max_name_bytes = 1024;
constexpr std::size_t max_buffer_bytes = std::size_t{1} << 56;

template <class... Arguments>
[[noreturn, gnu::cold, gnu::noinline]] void refuse(fmt::format_string<Arguments...> text, Arguments&&... arguments) {
    throw BadArgument(fmt::format(text, std::forward<Arguments>(arguments)...));
}

std::byte* bytes_of(const ConstBuffer& buffer) noexcept {
    return static_cast<std::byte*>(const_cast<void*>(buffer.data()));
}

void check_options(const Call& call, int size) {
    if (call.root < 0 || call.root >= size)
        refuse("passed root {}, but the set's ranks are 0 to {}", call.root, size - 1);
    if (call.timeout.count() < 0) refuse("passed a negative timeout");
    if (call.name.size() > max_name_bytes) {
        refuse("passed a name of {} bytes, but the limit is {}", call.name.size(), max_name_bytes);
    }
}

void check_buffer(const ConstBuffer& buffer, std::string_view role) {
    std::size_t bytes = 0;
    if (buffer.type() > ElementType::opaque) refuse("passed an {} whose element type is not an ElementType", role);
    if (__builtin_mul_overflow(buffer.count(), buffer.element_size(), &bytes) || bytes > max_buffer_bytes) {
        refuse("passed an {} of {} elements, which no memory can hold", role, buffer.count());
    }
    if (buffer.data() == nullptr && bytes > 0) refuse("passed a null {} of {} elements", role, buffer.count());
}

bool overlap(const ConstBuffer& one, const ConstBuffer& other) noexcept {
    const auto begin = [](const ConstBuffer& buffer) { return reinterpret_cast<std::uintptr_t>(buffer.data()); };
    const auto end = [&](const ConstBuffer& buffer) { return begin(buffer) + buffer.count() * buffer.element_size(); };
    return std::max(begin(one), begin(other)) < std::min(end(one), end(other));
}

void check_pair(const ConstBuffer& in, const ConstBuffer& out) {
    check_buffer(in, "input");
    check_buffer(out, "output");
    if (in.type() != out.type() || in.element_size() != out.element_size()) {
        refuse("passed an input of {} but an output of {}", name_of(in.type()), name_of(out.type()));
    }
    if (in.count() != out.count())
        refuse("passed an input of {} elements but an output of {}", in.count(), out.count());
    if (in.data() != out.data() && overlap(in, out)) {
        refuse("passed an input and an output that partly overlap; pass one buffer, or two that are apart");
    }
}

void prepare_reduction(Pass& pass, const Call& call, int size) {
    const ElementType type = call.input.type();
    if (const char* reason = Reduction::refusal(type, call.op, call.prescale, call.postscale)) {
        refuse("passed op {} for {} elements: {}", name_of(call.op), name_of(type), reason);
    }
    pass.reduction = Reduction(type, call.op, call.prescale, call.postscale, size);
    pass.partial_size = pass.reduction.partial_size();
}

}  // namespace

void prepare(Pass& pass, const Call& call, const Membership& membership) {
    const int size = membership.topology.size;
    check_options(call, size);
    check_pair(call.input, call.output);

    pass.root = call.root;
    pass.in_blocks = false;
    pass.in_place = false;
    pass.count = call.input.count();
    pass.element_size = pass.partial_size = call.input.element_size();
    pass.input = {bytes_of(call.input)};
    pass.output = {bytes_of(call.output)};
    switch (call.kind) {
    case Kind::barrier: pass.collective = Collective::barrier; break;
    case Kind::broadcast: pass.collective = Collective::broadcast; break;
    case Kind::allreduce:
        pass.collective = Collective::allreduce;
        pass.in_place = pass.input.data == pass.output.data;
        prepare_reduction(pass, call, size);
        break;
    }
}

}  // namespace tutti::detail
