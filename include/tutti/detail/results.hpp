// Where operations put the values of their futures.
#pragma once

#include <tutti/detail/call.hpp>
#include <tutti/future.hpp>
#include <tutti/ragged.hpp>
#include <tutti/value.hpp>

#include <cstddef>
#include <span>
#include <string>
#include <type_traits>
#include <utility>
#include <vector>

namespace tutti::detail {

template <class T>
struct NumberResult final : Result<T> {
    explicit NumberResult(const T& own) noexcept : value(own) {}
    T take() override { return value; }

    T value;
};

template <class In>
using RaggedOf = Ragged<std::conditional_t<Erased<In>, std::byte, ElementOf<In>>>;

template <class R>
class RaggedResult;

template <class T>
class RaggedResult<Ragged<T>> final : public Result<Ragged<T>>, public Sink {
public:
    void* make_room(std::span<const std::size_t> counts, std::size_t bytes) override {
        counts_.assign(counts.data(), counts.data() + counts.size());
        values_.resize(bytes / sizeof(T));
        return values_.data();
    }

    Ragged<T> take() override {
        if constexpr (std::same_as<T, bool>) {
            return {{values_.begin(), values_.end()}, std::move(counts_)};
        } else {
            return {std::move(values_), std::move(counts_)};
        }
    }

private:
    std::vector<std::conditional_t<std::same_as<T, bool>, unsigned char, T>> values_;  // a vector<bool> is packed
    std::vector<std::size_t> counts_;
};

template <class T>
std::string_view description_of() {
    static const std::string& description = *new std::string(describe<T>());  // a call may run while the process exits
    return description;
}

/// Holds this rank's value as bytes, and then those of `senders`, which are world ranks.
template <class T, class Whole>
class ValueResult final : public Result<Whole>, public Sink {
public:
    explicit ValueResult(std::vector<int> senders) noexcept : senders_(std::move(senders)) {}

    View encode(const T& value) {
        mine_(value);
        return mine_.view();
    }

    Call::More more(const HeldCombine* combine = nullptr) {
        return {.sink = this, .value_type = description_of<T>(), .combine = combine};
    }

    void* make_room(std::span<const std::size_t> counts, std::size_t bytes) override {
        sizes_.assign(counts.data(), counts.data() + counts.size());
        theirs_.resize(bytes);
        return theirs_.data();
    }

    Whole take() override {
        if constexpr (std::same_as<T, Whole>) {
            return ValueDecoder::decode<T>({theirs_.data(), theirs_.size()}, senders_.front());
        } else {
            Whole values;
            for (std::size_t index = 0, offset = 0; index < sizes_.size(); offset += sizes_[index++])
                values.push_back(ValueDecoder::decode<T>({theirs_.data() + offset, sizes_[index]}, senders_[index]));
            return values;
        }
    }

private:
    std::vector<int> senders_;
    ValueEncoder mine_;
    std::vector<std::byte> theirs_;
    std::vector<std::size_t> sizes_;
};

/// Makes a combine of `EncodedValue`s out of one of `T`s.
template <class T, class C>
struct DecodingCombine {
    EncodedValue operator()(const EncodedValue& left, const EncodedValue& right) {
        const auto decode = [](const EncodedValue& value) {
            return ValueDecoder::decode<T>({value.bytes.data(), value.bytes.size()}, value.sender);
        };
        const T first = decode(left);
        const T second = decode(right);
        ValueEncoder encoder;
        encoder(static_cast<T>(combine(first, second)));
        return {std::move(encoder.bytes)};
    }

    C combine;
};

template <class T, class C>
HeldCombine hold_value_combine(C combine) {
    if (is_null_combine(combine)) return {};
    return hold_combine<EncodedValue>(DecodingCombine<T, C>{std::move(combine)});
}

struct ReceivedResult final : Result<Received>, Receipt {
    Received take() override { return received; }
};

template <class T>
class ReceivedValue final : public Result<T>, Sink {
public:
    Call::More more() { return {.sink = this, .value_type = description_of<T>(), .receipt = &receipt_}; }
    T take() override { return ValueDecoder::decode<T>({bytes_.data(), bytes_.size()}, receipt_.sender); }

private:
    void* make_room(std::span<const std::size_t> /*counts*/, std::size_t bytes) override {
        bytes_.resize(bytes);
        return bytes_.data();
    }

    Receipt receipt_;
    std::vector<std::byte> bytes_;
};

}  // namespace tutti::detail
