#pragma once

#include <algorithm>
#include <coroutine>
#include <cstddef>
#include <memory>
#include <new>
#include <unordered_map>
#include <utility>
#include <vector>

namespace tutti::detail {

/// Coroutines that a loop is to resume, in order. A coroutine that is withdrawn leaves a null handle in its place.
class ResumeQueue {
public:
    bool empty() const noexcept { return coroutines_.empty(); }
    std::size_t size() const noexcept { return coroutines_.size(); }
    std::coroutine_handle<>& operator[](std::size_t index) noexcept { return coroutines_[index]; }
    auto begin() noexcept { return coroutines_.begin(); }
    auto end() noexcept { return coroutines_.end(); }

    void reserve(std::size_t count) { coroutines_.reserve(count); }
    void push_back(std::coroutine_handle<> coroutine) { coroutines_.push_back(coroutine); }

    /// Moves all of `other` to the end of this queue.
    void take_over(ResumeQueue& other) {
        coroutines_.insert(coroutines_.end(), other.begin(), other.end());
        other.clear();
    }

    void clear() noexcept {
        coroutines_.clear();
        index_.reset();
    }

    void swap(ResumeQueue& other) noexcept {
        coroutines_.swap(other.coroutines_);
        index_.swap(other.index_);
    }

    /// Returns whether it was here.
    bool withdraw(std::coroutine_handle<> coroutine) noexcept {
        const auto found = find(coroutine);
        if (found == end()) return false;
        *found = nullptr;
        return true;
    }

private:
    using Coroutines = std::vector<std::coroutine_handle<>>;

    /// Is made only when a long queue is searched, so that other turns of the loop do not pay for it.
    struct Index {
        std::unordered_map<void*, std::ptrdiff_t> positions;
        std::ptrdiff_t covered = 0;  ///< So many of the first coroutines.
    };

    static constexpr std::size_t longest_search = 64;

    Coroutines::iterator find(std::coroutine_handle<> coroutine) noexcept try {
        if (coroutines_.size() <= longest_search) return std::ranges::find(coroutines_, coroutine);
        if (!index_) index_ = std::make_unique<Index>();
        for (std::ptrdiff_t& at = index_->covered; at < std::ssize(coroutines_); ++at)
            index_->positions[begin()[at].address()] = at;
        const auto found = index_->positions.find(coroutine.address());
        return found != index_->positions.end() && begin()[found->second] == coroutine ? begin() + found->second
                                                                                       : end();
    } catch (const std::bad_alloc&) {
        return std::ranges::find(coroutines_, coroutine);
    }

    Coroutines coroutines_;
    std::unique_ptr<Index> index_;
};

}  // namespace tutti::detail
