#include <tutti/error.hpp>

#include <dlfcn.h>
#include <pmix.h>
#include <unistd.h>

#include <algorithm>
#include <deque>
#include <future>
#include <tuple>
#include <utility>
#include <vector>

#include "base/deadline.hpp"
#include "base/out_of_memory.hpp"
#include "base/signal_block.hpp"
#include "base/symbol.hpp"
#include "base/text.hpp"
#include "bootstrap/channel.hpp"
#include "bootstrap/script_step.hpp"

namespace tutti::detail {

namespace {

class PmixChannel final : public Channel {
public:
    explicit PmixChannel(void* library) : library_(library) {
        const SignalBlock block;
        check(init_(&self_, nullptr, 0), "reach the launcher");
    }

    ~PmixChannel() {
        if (::getpid() == owner_) finalize_(nullptr, 0);
    }

    // A script's programs use different names, since PMIx may answer with an old value even after a fence. And they do
    // not overlap, since a fence stops waiting for a rank of its host that disconnects.
    std::string share(const std::optional<std::string>& payload, std::chrono::milliseconds timeout) override {
        const long step = step_.begin(self_.rank, timeout);
        name_ = fmt::format("tutti.contact.{}", step);
        publish(payload.value_or("present"));
        await_all_ranks(timeout, step == 0);
        if (payload) return *payload;
        const Answer answer = await(ask(0, name_), timeout);
        check(answer.status, "ask for the coordinator's address");
        return answer.text;
    }

    void note_joined() noexcept override { step_.note_started(); }

    JobSize job_size() {
        const auto count = [&](const char* key) {
            const Answer found = await(ask(PMIX_RANK_WILDCARD, key), std::chrono::minutes(1));
            check(found.status, "ask for the job's size");
            return found.number;
        };
        return {count(PMIX_JOB_SIZE), count(PMIX_LOCAL_SIZE)};
    }

private:
    struct Answer {
        pmix_status_t status = PMIX_SUCCESS;
        std::string text{};
        int number = 0;
    };

    void check(pmix_status_t status, std::string_view action) const {
        if (status == PMIX_SUCCESS || status == PMIX_OPERATION_SUCCEEDED) return;
        throw Error(Errc::system,
                    fmt::format("cannot {} through PMIx ({}): to do without it, set TUTTI_COORDINATOR and TUTTI_KEY",
                                action, error_string_(status)));
    }

    static bool is_ready_by(const auto& future, const Deadline& deadline) {
        return future.wait_until(deadline.end()) == std::future_status::ready;
    }

    static Answer await(std::future<Answer> answer, std::chrono::milliseconds timeout) {
        return is_ready_by(answer, Deadline(timeout)) ? answer.get() : Answer{PMIX_ERR_TIMEOUT};
    }

    void publish(std::string payload) const {
        pmix_value_t value{};
        value.type = PMIX_STRING;
        value.data.string = payload.data();
        check(put_(PMIX_GLOBAL, name_.c_str(), &value), "publish the coordinator's address");
        check(commit_(), "publish the coordinator's address");
    }

    /// It collects all ranks' data, which a host that has fetched some for an earlier use would not fetch again.
    std::future<pmix_status_t> start_fence() {
        const auto on_end = [](pmix_status_t status, void* promise) noexcept {
            static_cast<std::promise<pmix_status_t>*>(promise)->set_value(status);
        };
        std::string_view(PMIX_COLLECT_DATA).copy(collect_.key, PMIX_MAX_KEYLEN);
        collect_.value.type = PMIX_BOOL;
        collect_.value.data.flag = true;
        std::promise<pmix_status_t>& promise = fences_.emplace_back();
        std::future<pmix_status_t> end = promise.get_future();
        const pmix_status_t status = fence_nb_(nullptr, 0, &collect_, 1, on_end, &promise);
        if (status != PMIX_SUCCESS) on_end(status, &promise);
        return end;
    }

    /// The answer may not come before `rank` has published something, or at all.
    std::future<Answer> ask(pmix_rank_t rank, const std::string& key) {
        const auto on_answer = [](pmix_status_t status, pmix_value_t* value, void* promise) noexcept {
            Answer answer{status};
            const bool has_value = status == PMIX_SUCCESS && value != nullptr;
            if (has_value && value->type == PMIX_STRING && !if_memory_allows([&] { answer.text = value->data.string; }))
                answer = {PMIX_ERR_NOMEM};
            if (has_value && value->type == PMIX_UINT32) answer.number = static_cast<int>(value->data.uint32);
            static_cast<std::promise<Answer>*>(promise)->set_value(std::move(answer));
        };
        auto& [process, stored_key, promise] = asked_.emplace_back(self_, key, std::promise<Answer>());
        process.rank = rank;
        std::future<Answer> answer = promise.get_future();
        const pmix_status_t status = get_nb_(&process, stored_key.c_str(), nullptr, 0, on_answer, &promise);
        if (status != PMIX_SUCCESS) on_answer(status, nullptr, &promise);
        return answer;
    }

    /// After a script's first program, only the ranks' data shows who has come. The end of a fence may not reach a rank
    /// although the data does, so this looks at the data now and then. And a fence may end without a rank whose
    /// previous program has just disconnected. That rank's own fence is then yet to come, so the others make another.
    void await_all_ranks(std::chrono::milliseconds timeout, bool is_first_program) {
        std::future<pmix_status_t> fence = start_fence();
        const Deadline deadline(timeout);
        for (auto pause = is_first_program ? timeout : std::chrono::seconds(2);; pause += pause / 2) {
            const bool has_ended = is_ready_by(fence, Deadline(std::min(pause, deadline.left())));
            if (has_ended) check(fence.get(), "meet the other ranks");
            if (has_ended && is_first_program) return;
            const std::vector<int> missing = missing_ranks();
            if (missing.empty()) return;
            if (deadline.has_passed()) throw Error(Errc::timeout, late_start_text(missing, timeout), missing);
            if (has_ended) fence = start_fence();
        }
    }

    /// A fence does not say whom it awaits, but a rank that has never come has published nothing.
    std::vector<int> missing_ranks() {
        const int size = job_size().ranks;
        std::vector<std::future<Answer>> answers;
        answers.reserve(size);
        for (int rank = 0; rank < size; ++rank) answers.push_back(ask(rank, name_));
        const Deadline deadline(std::chrono::seconds(2));
        std::vector<int> missing;
        for (int rank = 0; rank < size; ++rank) {
            const bool has_answer = is_ready_by(answers[rank], deadline);
            if (!has_answer || answers[rank].get().text.empty()) missing.push_back(rank);
        }
        return missing;
    }

    void* library_;
    decltype(&PMIx_Init) init_ = Symbol{library_, "PMIx_Init"};
    decltype(&PMIx_Error_string) error_string_ = Symbol{library_, "PMIx_Error_string"};
    decltype(&PMIx_Put) put_ = Symbol{library_, "PMIx_Put"};
    decltype(&PMIx_Commit) commit_ = Symbol{library_, "PMIx_Commit"};
    decltype(&PMIx_Fence_nb) fence_nb_ = Symbol{library_, "PMIx_Fence_nb"};
    decltype(&PMIx_Get_nb) get_nb_ = Symbol{library_, "PMIx_Get_nb"};
    decltype(&PMIx_Finalize) finalize_ = Symbol{library_, "PMIx_Finalize"};
    pid_t owner_ = ::getpid();
    ScriptStep step_;
    std::string name_;  ///< Under which each rank publishes.
    pmix_proc_t self_{};

    // PMIx uses these after its calls have returned.
    std::deque<std::tuple<pmix_proc_t, std::string, std::promise<Answer>>> asked_;
    std::deque<std::promise<pmix_status_t>> fences_;
    pmix_info_t collect_{};
};

PmixChannel* open_pmix() {
    // Global, because its plug-ins look for its symbols there.
    void* library = ::dlopen("libpmix.so.2", RTLD_NOW | RTLD_GLOBAL);
    if (library == nullptr) library = ::dlopen(PMIX_FOLDER "/libpmix.so.2", RTLD_NOW | RTLD_GLOBAL);
    if (library == nullptr) return nullptr;
    static PmixChannel channel(library);
    return &channel;
}

}  // namespace

Channel* pmix_channel() { return open_pmix(); }

std::optional<JobSize> pmix_job_size() {
    PmixChannel* const channel = open_pmix();
    return channel == nullptr ? std::nullopt : std::optional(channel->job_size());
}

}  // namespace tutti::detail
