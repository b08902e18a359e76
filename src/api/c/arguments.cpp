#include "api/c/arguments.hpp"

#include <cstdint>
#include <stdexcept>
#include <string>

#include "device/device.hpp"

namespace tutti::detail::c {

namespace {

constexpr tutti_options default_options{};

/// Short enough to be copied without an allocation.
constexpr std::string_view unknown_place = "from tutti.h";

static_assert(TUTTI_FOREVER == forever.count() && TUTTI_ANY_RANK == any_rank);

ElementType element_type(tutti_type type) {
    switch (type) {
    case TUTTI_INT8: return ElementType::int8;
    case TUTTI_UINT8: return ElementType::uint8;
    case TUTTI_INT16: return ElementType::int16;
    case TUTTI_UINT16: return ElementType::uint16;
    case TUTTI_INT32: return ElementType::int32;
    case TUTTI_UINT32: return ElementType::uint32;
    case TUTTI_INT64: return ElementType::int64;
    case TUTTI_UINT64: return ElementType::uint64;
    case TUTTI_BOOL: return ElementType::boolean;
    case TUTTI_FLOAT16: return ElementType::float16;
    case TUTTI_BFLOAT16: return ElementType::bfloat16;
    case TUTTI_FLOAT32: return ElementType::float32;
    case TUTTI_FLOAT64: return ElementType::float64;
    case TUTTI_COMPLEX64: return ElementType::complex64;
    case TUTTI_COMPLEX128: return ElementType::complex128;
    case TUTTI_FLOAT8_E4M3FN: return ElementType::float8_e4m3fn;
    case TUTTI_FLOAT8_E5M2: return ElementType::float8_e5m2;
    default: refuse_number("type", type, "a tutti_type");
    }
}

Op built_in_op(tutti_op op) {
    switch (op) {
    case TUTTI_SUM: return Op::sum;
    case TUTTI_AVERAGE: return Op::average;
    case TUTTI_PRODUCT: return Op::product;
    case TUTTI_MIN: return Op::min;
    case TUTTI_MAX: return Op::max;
    case TUTTI_BIT_AND: return Op::bit_and;
    case TUTTI_BIT_OR: return Op::bit_or;
    case TUTTI_BIT_XOR: return Op::bit_xor;
    case TUTTI_ADASUM: return Op::adasum;
    case TUTTI_COMBINE: throw Refusal("TUTTI_COMBINE, but takes only the built-in ops");
    default: refuse_number("op", op, "a tutti_op");
    }
}

void apply_own_reduction(void* context, void* to, const void* left, const void* right, std::size_t count) {
    const auto& reduction = *static_cast<const OwnReduction*>(context);
    if (const int status = reduction.combine(left, right, to, count, reduction.context); status != 0)
        throw std::runtime_error("the tutti_combine returned " + std::to_string(status));
}

double factor_at(const double* scale) noexcept { return scale != nullptr ? *scale : 1; }

}  // namespace

Arguments::Arguments(const ProcessSet& set, const tutti_options* options) noexcept
    : set_(set), options_(options != nullptr ? *options : default_options) {}

Where Arguments::where() const noexcept {
    return Where(options_.where != nullptr && *options_.where != '\0' ? options_.where : unknown_place);
}

Options Arguments::options() const noexcept {
    return {options_.name != nullptr ? options_.name : "", std::chrono::milliseconds(options_.timeout_ms)};
}

RootOptions Arguments::rooted(int root) const noexcept {
    const Options common = options();
    return {root, common.name, common.timeout};
}

MessageOptions Arguments::tagged(int tag) const noexcept {
    const Options common = options();
    return {tag, common.name, common.timeout};
}

ReductionOptions Arguments::reduction(tutti_op op) const {
    const Options common = options();
    return {built_in_op(op), factor_at(options_.prescale), factor_at(options_.postscale), common.name, common.timeout};
}

RootReductionOptions Arguments::reduction(tutti_op op, int root) const {
    const ReductionOptions common = reduction(op);
    return {root, common.op, common.prescale, common.postscale, common.name, common.timeout};
}

ArrayCombine Arguments::combine() {
    if (options_.combine == nullptr) refuse_null("options->combine");
    if (options_.prescale != nullptr || options_.postscale != nullptr)
        throw Refusal("a scale with TUTTI_COMBINE, which has no scales");
    own_reduction_ = std::make_unique<OwnReduction>(OwnReduction{options_.combine, options_.combine_context});
    return {apply_own_reduction, own_reduction_.get()};
}

View Arguments::view(const void* data, std::size_t count, tutti_type type) const {
    View result{.data = data, .count = count, .on_device = options_.on_device};
    if (options_.on_device) {
        result.platform = gpu::default_platform_number;
        result.stream = options_.stream;
    }
    if (type < 0) {
        result.element_size = static_cast<std::size_t>(-std::int64_t{type});
    } else {
        result.type = element_type(type);
        result.element_size = size_of(result.type);
    }
    return result;
}

ConstBuffer Arguments::input(const void* data, std::size_t count, tutti_type type) const {
    return Access::make<ConstBuffer>(view(data, count, type));
}

Buffer Arguments::output(void* data, std::size_t count, tutti_type type) const {
    return Access::make<Buffer>(view(data, count, type));
}

std::vector<ConstBuffer> Arguments::inputs(const void* const* data, std::size_t count, tutti_type type,
                                           bool are_needed) const {
    std::vector<ConstBuffer> buffers;
    if (!are_needed) return buffers;
    for (const void* part : std::span(&required(data, "ins"), set_.size())) buffers.push_back(input(part, count, type));
    return buffers;
}

std::vector<Buffer> Arguments::outputs(void* const* data, std::size_t count, tutti_type type, bool are_needed) const {
    std::vector<Buffer> buffers;
    if (!are_needed) return buffers;
    for (void* part : std::span(&required(data, "outs"), set_.size())) buffers.push_back(output(part, count, type));
    return buffers;
}

std::size_t Arguments::whole(std::size_t part) const noexcept {
    std::size_t total = 0;
    return __builtin_mul_overflow(part, set_.size(), &total) ? SIZE_MAX : total;
}

Arguments::Counts Arguments::counts(const std::size_t* list, std::string_view parameter) const {
    const std::span each(&required(list, parameter), set_.size());
    std::size_t total = 0;
    for (const std::size_t count : each) {
        if (__builtin_add_overflow(total, count, &total)) total = SIZE_MAX;
    }
    return {each, set_.included() ? each[set_.rank()] : 0, total};
}

}  // namespace tutti::detail::c
