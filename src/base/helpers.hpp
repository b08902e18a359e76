// Shares a large copy or reduction among a rank's cores.
//
// The thread that drives the engine cuts the work into parts, offers one to each helper thread, and does the first.
// Then it takes back, and does, each part that no helper has begun. So it never waits for a helper to wake, and it
// needs none at all. Helpers start at first use, spin briefly after a part, and then sleep with no timer.
#pragma once

#include <algorithm>
#include <cstddef>
#include <memory>

namespace tutti::detail {

/// One thread uses it at a time. Nothing joins the helpers, so neither `exit` nor a forked child waits for them.
class Helpers {
public:
    /// While it exists, no work is shared. `helpers` may be null.
    class Pause {
    public:
        explicit Pause(Helpers* helpers) noexcept : helpers_(helpers) { set(true); }
        Pause(const Pause&) = delete;
        ~Pause() { set(false); }

    private:
        void set(bool is_paused) noexcept {
            if (helpers_ != nullptr) helpers_->is_paused_ = is_paused;
        }

        Helpers* helpers_;
    };

    /// Less work than this stays in a core's own cache, and is done before a helper has woken.
    static constexpr std::size_t least_bytes(std::size_t own_cache) noexcept {
        return std::min<std::size_t>(own_cache / 2, 512 << 10);
    }

    /// `threads` includes the one that calls `share`. The helpers run where this thread may run now.
    Helpers(int threads, std::size_t own_cache);
    Helpers(const Helpers&) = delete;
    ~Helpers();

    bool would_share(std::size_t bytes) const noexcept { return bytes >= least_bytes_ && !is_paused_; }

    /// Calls `work(first, length)` for parts that cover `count` items of `item_bytes`, and returns when all have ended.
    /// Each begins at a multiple of `granule`, and runs with this thread's floating-point settings.
    template <class Work>
    void share(std::size_t count, std::size_t item_bytes, const Work& work) noexcept {
        share_parts(count, item_bytes, &work, [](const void* erased, std::size_t first, std::size_t length) noexcept {
            (*static_cast<const Work*>(erased))(first, length);
        });
    }

    static constexpr std::size_t granule = 1024;

private:
    using Invoke = void (*)(const void* work, std::size_t first, std::size_t length) noexcept;
    class Team;

    void share_parts(std::size_t count, std::size_t item_bytes, const void* work, Invoke invoke) noexcept;

    std::shared_ptr<Team> team_;
    std::size_t least_bytes_;
    bool is_paused_ = false;
};

}  // namespace tutti::detail
