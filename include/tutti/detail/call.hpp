#pragma once

#include <tutti/buffer.hpp>
#include <tutti/options.hpp>

#include <chrono>
#include <cstdint>
#include <source_location>
#include <string_view>

namespace tutti::detail {

enum class Kind : std::uint8_t { barrier, broadcast, allreduce };

/// The arguments of any operation, with their types erased. It lives only as long as the call.
struct Call {
    Call(Kind what, const Options& options, std::source_location place) noexcept
        : kind(what), name(options.name), timeout(options.timeout), where(place) {}

    Call(Kind what, const RootOptions& options, std::source_location place) noexcept
        : kind(what), root(options.root), name(options.name), timeout(options.timeout), where(place) {}

    Call(Kind what, const ReductionOptions& options, std::source_location place) noexcept
        : kind(what),
          op(options.op),
          prescale(options.prescale),
          postscale(options.postscale),
          name(options.name),
          timeout(options.timeout),
          where(place) {}

    template <class In, class Out>
    Call& with(In& in, Out& out) noexcept {
        input = BufferTraits<In&>::erase(in);
        output = BufferTraits<Out&>::erase(out);
        return *this;
    }

    Kind kind;
    Op op = Op::sum;
    int root = 0;
    double prescale = 1;
    double postscale = 1;
    std::string_view name;
    std::chrono::milliseconds timeout;
    std::source_location where;
    ConstBuffer input{nullptr, 0, ElementType::opaque};
    ConstBuffer output{nullptr, 0, ElementType::opaque};  ///< Came from an `Output`, so it is writable.
};

}  // namespace tutti::detail
