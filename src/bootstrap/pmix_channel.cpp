#include <tutti/error.hpp>

#include <dlfcn.h>
#include <pmix.h>
#include <unistd.h>

#include <future>
#include <memory>
#include <thread>

#include "base/signal_block.hpp"
#include "base/text.hpp"
#include "bootstrap/channel.hpp"

namespace tutti::detail {

namespace {

class PmixChannel final : public Channel {
public:
    explicit PmixChannel(void* library) : library_(library) {
        const SignalBlock block;
        check(function<decltype(PMIx_Init)>("PMIx_Init")(&self_, nullptr, 0), "reach the launcher");
    }

    ~PmixChannel() {
        if (::getpid() == owner_) finalize_(nullptr, 0);
    }

    std::string share(const std::optional<std::string>& note, std::chrono::milliseconds patience) override {
        if (note) publish(*note);
        start_fence();
        if (note) return *note;
        const auto deadline = std::chrono::steady_clock::now() + patience;
        for (auto answer = ask(); answer.wait_until(deadline) == std::future_status::ready; answer = ask()) {
            if (std::string found = answer.get(); !found.empty()) return found;
            if (std::chrono::steady_clock::now() >= deadline) break;
            std::this_thread::sleep_for(std::chrono::milliseconds(20));
        }
        throw Error(Errc::timeout,
                    fmt::format("the job cannot start: rank 0 did not join within {}", duration_text(patience)), {0});
    }

private:
    static constexpr const char* name = "tutti.coordinator";

    template <class Function>
    Function* function(const char* symbol) const {
        void* const address = ::dlsym(library_, symbol);
        if (address == nullptr) throw Error(Errc::system, fmt::format("the installed PMIx has no {}", symbol));
        return reinterpret_cast<Function*>(address);
    }

    void check(pmix_status_t status, std::string_view action) const {
        if (status == PMIX_SUCCESS || status == PMIX_OPERATION_SUCCEEDED) return;
        throw Error(Errc::system,
                    fmt::format("cannot {} through PMIx ({}): to do without it, set TUTTI_COORDINATOR and TUTTI_KEY",
                                action, function<decltype(PMIx_Error_string)>("PMIx_Error_string")(status)));
    }

    void publish(std::string note) const {
        pmix_value_t value{};
        value.type = PMIX_STRING;
        value.data.string = note.data();
        check(function<decltype(PMIx_Put)>("PMIx_Put")(PMIX_GLOBAL, name, &value), "publish the coordinator's address");
        check(function<decltype(PMIx_Commit)>("PMIx_Commit")(), "publish the coordinator's address");
    }

    // A host that has fetched rank 0's data for the program's MPI does not fetch it again, but for a fence. Nobody
    // waits for its end: the coordinator can name the ranks that do not come, and a fence cannot.
    void start_fence() {
        std::string_view(PMIX_COLLECT_DATA).copy(collect_.key, PMIX_MAX_KEYLEN);
        collect_.value.type = PMIX_BOOL;
        collect_.value.data.flag = true;
        const auto fence = function<decltype(PMIx_Fence_nb)>("PMIx_Fence_nb");
        check(fence(nullptr, 0, &collect_, 1, [](pmix_status_t, void*) {}, nullptr), "meet the other ranks");
    }

    /// Rank 0's note, or nothing if the launcher does not have it yet.
    std::future<std::string> ask() {
        using Promise = std::promise<std::string>;
        const auto on_answer = [](pmix_status_t status, pmix_value_t* value, void* promise) noexcept {
            const bool is_text = status == PMIX_SUCCESS && value != nullptr && value->type == PMIX_STRING;
            std::unique_ptr<Promise>(static_cast<Promise*>(promise))->set_value(is_text ? value->data.string : "");
        };
        auto promise = std::make_unique<Promise>();
        std::future<std::string> answer = promise->get_future();
        first_ = self_;
        first_.rank = 0;
        check(function<decltype(PMIx_Get_nb)>("PMIx_Get_nb")(&first_, name, nullptr, 0, on_answer, promise.get()),
              "ask for the coordinator's address");
        std::ignore = promise.release();
        return answer;
    }

    void* library_;
    decltype(PMIx_Finalize)* finalize_ = function<decltype(PMIx_Finalize)>("PMIx_Finalize");
    pid_t owner_ = ::getpid();
    pmix_proc_t self_{};
    pmix_proc_t first_{};  // PMIx reads these two after its calls have returned
    pmix_info_t collect_{};
};

}  // namespace

Channel* pmix_channel() {
    // Global, because its plug-ins look for its symbols there.
    void* library = ::dlopen("libpmix.so.2", RTLD_NOW | RTLD_GLOBAL);
    if (library == nullptr) library = ::dlopen(PMIX_FOLDER "/libpmix.so.2", RTLD_NOW | RTLD_GLOBAL);
    if (library == nullptr) return nullptr;
    static PmixChannel channel(library);
    return &channel;
}

}  // namespace tutti::detail
