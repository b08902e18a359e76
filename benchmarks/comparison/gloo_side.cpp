// Gloo's allreduce, over TCP on loopback. Beside the settings it takes `rank=R` and `ranks=N`. The ranks find each
// other through files in their working folder.
#include <gloo/allreduce.h>
#include <gloo/barrier.h>
#include <gloo/math.h>
#include <gloo/rendezvous/context.h>
#include <gloo/rendezvous/file_store.h>
#include <gloo/transport/tcp/device.h>

#include <memory>

#include "sweep.hpp"

namespace comparison {
namespace {

struct GlooSide {
    Place place;
    std::shared_ptr<gloo::rendezvous::Context> context =
        std::make_shared<gloo::rendezvous::Context>(place.rank, place.ranks);

    void barrier() const {
        gloo::BarrierOptions options(context);
        gloo::barrier(options);
    }

    template <class T>
    void repeat(const Trial<T>& trial, std::size_t calls) const {
        void (*const sum)(void*, const void*, const void*, std::size_t) = &gloo::sum<T>;
        repeat_blocking(trial, calls, [&] {
            gloo::AllreduceOptions options(context);
            if (!trial.in_place) options.setInput(trial.in.data(), trial.in.size());
            options.setOutput(trial.out.data(), trial.out.size());
            options.setReduceFunction(sum);
            gloo::allreduce(options);
        });
    }
};

}  // namespace
}  // namespace comparison

int main(int count, char** words) {
    using namespace comparison;
    const Arguments arguments(count, words);
    auto device = gloo::transport::tcp::CreateDevice("127.0.0.1");
    gloo::rendezvous::FileStore store(".");
    GlooSide side{{static_cast<int>(arguments.number("rank")), static_cast<int>(arguments.number("ranks"))}};
    side.context->connectFullMesh(store, device);
    sweep_common_type(Settings(arguments), side);
    side.barrier();
}
