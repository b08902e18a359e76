#include "transport/ucx/capabilities.hpp"

#include <cstdio>
#include <cstdlib>
#include <memory>
#include <new>

namespace tutti::detail::ucx {
namespace {

template <class Handle, class Print>
Capabilities printed_by(Print print, Handle handle) {
    char* text = nullptr;
    std::size_t size = 0;
    std::FILE* const stream = ::open_memstream(&text, &size);
    if (stream == nullptr) throw std::bad_alloc();
    print(handle, stream);
    const bool is_whole = std::fclose(stream) == 0;
    const std::unique_ptr<char, decltype(&std::free)> owned(text, std::free);
    if (!is_whole || !owned) throw std::bad_alloc();
    return Capabilities::from_text({text, size});
}

}  // namespace

// A transport and its device are written as in "rc_mlx5/mlx5_0:1".
Capabilities Capabilities::from_text(std::string_view text) noexcept {
    const auto has = [&](std::string_view part) { return text.find(part) != std::string_view::npos; };
    return {.has_tcp = has("tcp/"),
            .has_rdma = has("_verbs/") || has("_mlx5/") || has("srd/"),
            .has_reliable_connections = has("rc_verbs/") || has("rc_mlx5/"),
            .lacks_events = has("srd/"),
            .reads_by_device = has(" get[") || has(" rma#") || has(" rma_bw#")};
}

Capabilities Capabilities::of(ucp_context_h context) { return printed_by(library().context_print_info, context); }
Capabilities Capabilities::of(ucp_ep_h endpoint) { return printed_by(library().ep_print_info, endpoint); }

}  // namespace tutti::detail::ucx
