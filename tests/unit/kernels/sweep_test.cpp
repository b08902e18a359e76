// Every type, op, scale and form on every target. One long call is compared with the reference; calls of other lengths
// and at other addresses must then give exactly its bits, those of NaNs too.
#include <doctest/doctest.h>

#include <algorithm>
#include <array>
#include <cstring>
#include <numeric>
#include <optional>
#include <random>
#include <utility>

#include "base/text.hpp"
#include "collectives/kernels/reduction.hpp"
#include "support/kernel_reference.hpp"
#include "unit/kernels/targets.hpp"

namespace tutti::detail {
namespace {

constexpr std::size_t sample_count = 4500;  // More than two blocks of bytes.
constexpr std::array forms{Form::element, Form::partial};

std::vector<std::size_t> lengths() {
    std::vector<std::size_t> all(131);
    std::iota(all.begin(), all.end(), 0);
    all.insert(all.end(), {255, 256, 257, 512, 513, 2049});
    return all;
}

std::vector<Arithmetic> every_arithmetic() {
    std::vector<Arithmetic> all;
    for (int type = 0; type <= static_cast<int>(ElementType::opaque); ++type) {
        for (int op = 0; op <= static_cast<int>(Op::adasum); ++op) {
            for (const auto& [prescale, postscale] : {std::pair{1.0, 1.0}, {0.3, 1.0}, {1.0, -2.5}, {-3.0, 0.7}}) {
                const Arithmetic next{static_cast<ElementType>(type), static_cast<Op>(op), prescale, postscale, 3};
                if (!Reduction::refusal(next.type, next.op, prescale, postscale)) all.push_back(next);
            }
        }
    }
    return all;
}

/// Values of one form, and the bytes in each.
struct Values {
    Bytes bytes;
    Form form;
    std::size_t size;

    const std::byte* at(std::size_t index) const { return bytes.data() + index * size; }
    Operand operand() const { return {bytes.data(), form}; }
    Target target() { return {bytes.data(), form}; }
};

/// Room for values at any address, between guard bytes.
class Arena {
public:
    std::byte* lay_out(std::size_t shift, std::size_t size) {
        begin_ = guard_size + shift;
        end_ = begin_ + size;
        std::fill_n(bytes_.begin(), end_ + guard_size, guard);
        return &bytes_[begin_];
    }

    std::byte* hold(std::size_t shift, const Values& values, std::size_t first, std::size_t count) {
        std::byte* data = lay_out(shift, count * values.size);
        std::copy(values.at(first), values.at(first + count), data);
        return data;
    }

    /// Whether the values are these, and the guards next to them are whole.
    bool holds(const std::byte* expected) const {
        static const Bytes whole(guard_size, guard);
        return std::memcmp(&bytes_[begin_], expected, end_ - begin_) == 0 &&
               std::memcmp(&bytes_[begin_ - guard_size], whole.data(), guard_size) == 0 &&
               std::memcmp(&bytes_[end_], whole.data(), guard_size) == 0;
    }

private:
    static constexpr std::size_t guard_size = 64;
    static constexpr std::byte guard{0xa5};

    Bytes bytes_ = Bytes(16 * sample_count);
    std::size_t begin_ = 0;
    std::size_t end_ = 0;
};

/// One arithmetic on the current target.
class Sweep {
public:
    explicit Sweep(const Arithmetic& arithmetic)
        : type_(arithmetic.type),
          reduction_(type_, arithmetic.op, arithmetic.prescale, arithmetic.postscale, arithmetic.members) {}

    /// One member's input, as it is or as a partial result.
    Values input(const Bytes& elements, Form form) const {
        Values values{elements, Form::element, size_of(type_)};
        return form == Form::element ? values : reduce(Form::partial, std::array{values});
    }

    /// Of one or two operands, in one long call.
    Values reduce(Form form, std::span<const Values> operands) const {
        const std::size_t size = form == Form::element ? size_of(type_) : reduction_.partial_size();
        Values result{Bytes(sample_count * size), form, size};
        call(result.target(), {operands.front().operand(), operands.back().operand()}, operands.size(), sample_count);
        return result;
    }

    Bytes finished(const Values& result) const {
        return result.form == Form::element ? result.bytes : reduce(Form::element, std::array{result}).bytes;
    }

    /// Requires the bits of `expected` at every length, into a target of its own and into each operand of its size.
    void vary(const Values& expected, std::span<const Values> operands) {
        for (const std::size_t count : lengths()) {
            if (!matches(expected, operands, count, std::nullopt)) FAIL("wrong at length ", count);
            for (std::size_t index = 0; index < operands.size(); ++index) {
                if (operands[index].size != expected.size) continue;
                if (!matches(expected, operands, count, index))
                    FAIL("wrong at length ", count, " into operand ", index);
            }
        }
    }

private:
    void call(Target to, std::array<Operand, 2> operands, std::size_t operand_count, std::size_t count) const {
        if (operand_count == 1) return reduction_.convert(to, operands[0], count);
        reduction_.combine(to, operands[0], operands[1], count);
    }

    bool matches(const Values& expected, std::span<const Values> operands, std::size_t count,
                 std::optional<std::size_t> overwritten) {
        const std::size_t first = random_() % (sample_count - count);
        Target to{target_.lay_out(random_() % 64, count * expected.size), expected.form,
                  !overwritten && random_() % 2 == 0};
        std::array<Operand, 2> placed{};
        for (std::size_t index = 0; index < operands.size(); ++index) {
            std::byte* data = sources_[index].hold(random_() % 64, operands[index], first, count);
            placed[index] = {data, operands[index].form};
            if (index == overwritten) to.data = data;
        }
        call(to, placed, operands.size(), count);
        for (std::size_t index = 0; index < operands.size(); ++index) {
            if (!sources_[index].holds((index == overwritten ? expected : operands[index]).at(first))) return false;
        }
        return overwritten || target_.holds(expected.at(first));
    }

    ElementType type_;
    Reduction reduction_;
    std::minstd_rand random_;
    Arena target_;
    std::array<Arena, 2> sources_;
};

/// Tries every combination of forms for the operands and the target.
void sweep(const Arithmetic& arithmetic, std::span<const Bytes> inputs) {
    INFO(fmt::format("{} of {}, prescale {}, postscale {}", name_of(arithmetic.op), name_of(arithmetic.type),
                     arithmetic.prescale, arithmetic.postscale));
    const Bytes reference = reference_result(arithmetic, inputs);
    Bytes first_result;
    on_each_target([&] {
        Sweep current(arithmetic);
        for (unsigned partials = 0; partials < 2U << inputs.size(); ++partials) {
            INFO("a bit for each partial operand, then one for a partial target: ", partials);
            std::vector<Values> operands;
            for (const Bytes& input : inputs)
                operands.push_back(current.input(input, forms[partials >> operands.size() & 1]));
            const Values result = current.reduce(forms[partials >> inputs.size()], operands);
            const Bytes elements = current.finished(result);
            if (first_result.empty()) first_result = elements;
            REQUIRE(first_difference(arithmetic.type, elements, reference) == -1);
            REQUIRE(elements == first_result);
            current.vary(result, operands);
        }
    });
}

TEST_CASE("combine matches the reference at any length, address and form, and writes only its target") {
    for (const Arithmetic& arithmetic : every_arithmetic()) {
        const Samples samples = make_samples(arithmetic.type, sample_count);
        sweep(arithmetic, std::array{samples.left, samples.right});
    }
}

TEST_CASE("convert matches the reference at any length, address and form, and writes only its target") {
    for (const Arithmetic& arithmetic : every_arithmetic()) {
        sweep(arithmetic, std::array{make_samples(arithmetic.type, sample_count).left});
    }
}

TEST_CASE("a partial result carries on through further operands") {
    for (const Arithmetic& arithmetic : every_arithmetic()) {
        INFO(fmt::format("{} of {}", name_of(arithmetic.op), name_of(arithmetic.type)));
        const Samples samples = make_samples(arithmetic.type, sample_count);
        const std::array inputs{samples.left, samples.right, samples.left};
        const Bytes reference = reference_result(arithmetic, inputs);
        on_each_target([&] {
            const Sweep current(arithmetic);
            const auto input = [&](int member) { return current.input(inputs[member], Form::element); };
            const Values partial = current.reduce(Form::partial, std::array{input(0), input(1)});
            const Values result = current.reduce(Form::element, std::array{partial, input(2)});
            REQUIRE(first_difference(arithmetic.type, result.bytes, reference) == -1);
        });
    }
}

}  // namespace
}  // namespace tutti::detail
