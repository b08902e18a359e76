// How the operations of tutti.h become calls of a `ProcessSet`.
#pragma once

#include <tutti/tutti.h>
#include <tutti/buffer.hpp>
#include <tutti/process_set.hpp>

#include <cstddef>
#include <memory>
#include <span>
#include <string_view>
#include <vector>

#include "api/c/errors.hpp"
#include "api/c/handles.hpp"

namespace tutti::detail::c {

/// Translates the arguments of one call. It throws `Refusal` for what C++ cannot express, and leaves all other checks
/// to the operation. A count that overflows becomes `SIZE_MAX`, which every operation refuses.
class Arguments {
public:
    Arguments(const ProcessSet& set, const tutti_options* options) noexcept;

    Where where() const noexcept;
    Options options() const noexcept;
    RootOptions rooted(int root) const noexcept;
    MessageOptions tagged(int tag) const noexcept;
    ReductionOptions reduction(tutti_op op) const;
    RootReductionOptions reduction(tutti_op op, int root) const;

    /// For `TUTTI_COMBINE`. It points to `own_reduction()`.
    ArrayCombine combine();
    std::unique_ptr<OwnReduction>& own_reduction() noexcept { return own_reduction_; }

    ConstBuffer input(const void* data, std::size_t count, tutti_type type) const;
    Buffer output(void* data, std::size_t count, tutti_type type) const;

    /// A buffer for each member. Where this member's `are_needed` is false there are none, and `data` is not read.
    std::vector<ConstBuffer> inputs(const void* const* data, std::size_t count, tutti_type type,
                                    bool are_needed = true) const;
    std::vector<Buffer> outputs(void* const* data, std::size_t count, tutti_type type, bool are_needed = true) const;

    /// The elements in one part from each member.
    std::size_t whole(std::size_t part) const noexcept;

    /// A count for each member.
    struct Counts {
        std::span<const std::size_t> each{};
        std::size_t own = 0;
        std::size_t total = 0;
    };

    Counts counts(const std::size_t* list, std::string_view parameter = "counts") const;

    /// Empty on the other members, where `list` is not read.
    Counts counts_on(int root, const std::size_t* list) const { return is_rank(root) ? counts(list) : Counts{}; }

    bool is_rank(int rank) const noexcept { return set_.included() && set_.rank() == rank; }

private:
    View view(const void* data, std::size_t count, tutti_type type) const;

    const ProcessSet& set_;
    const tutti_options& options_;
    std::unique_ptr<OwnReduction> own_reduction_;
};

/// Runs the C function of that name, whose operation `begin(ProcessSet, Arguments)` starts. Its value goes to `place`.
template <class Place, class Begin>
tutti_status start(std::string_view function, const tutti_set* set, Place place, const tutti_options* options,
                   tutti_future** future, const Begin& begin) noexcept {
    if (future != nullptr) *future = nullptr;
    try {
        const ProcessSet& on = set_of(set);
        Arguments arguments(on, options);
        hand_out(begin(on, arguments), place, future, std::move(arguments.own_reduction()));
        return TUTTI_OK;
    } catch (...) {
        return report(function, set != nullptr ? &set->set : nullptr);
    }
}

/// The same for an operation without a value.
template <class Begin>
tutti_status start(std::string_view function, const tutti_set* set, const tutti_options* options, tutti_future** future,
                   const Begin& begin) noexcept {
    return start(function, set, nullptr, options, future, begin);
}

}  // namespace tutti::detail::c
