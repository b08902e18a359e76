#include "transport/shm/shm_transport.hpp"

#include "transport/shm/memory_file.hpp"
#include "transport/shm/ring_buffer.hpp"

namespace tutti::detail {

namespace {

class LoopbackTransport final : public Transport {
public:
    std::string_view name() const override { return "self"; }
    std::size_t max_payload() const override { return capacity / 4; }

    bool try_send(int /*peer*/, const FrameHeader& header, std::span<const std::byte> payload) override {
        return out_.try_write(header, payload);
    }

    bool poll(std::span<const int> peers, FrameSink& sink) override {
        if (peers.empty() || !in_.has_frame()) return false;
        const FrameView frame = in_.front();
        sink.on_frame(peers.front(), *frame.header, frame.payload);
        in_.pop();
        return true;
    }

    bool busy() const override { return false; }
    bool arm(std::span<const int> peers) override { return peers.empty() || !in_.has_frame(); }
    void disarm() override {}
    int descriptor() const override { return -1; }
    bool flush() override { return true; }
    void forget(int /*peer*/) override {}

private:
    static constexpr std::size_t capacity = 256 << 10;

    Mapping memory_{Descriptor(), RingBuffer::footprint(capacity)};
    RingBufferWriter out_{memory_.at(0), capacity};
    RingBufferReader in_{memory_.at(0), capacity};
};

}  // namespace

std::unique_ptr<Transport> make_loopback_transport() { return std::make_unique<LoopbackTransport>(); }

}  // namespace tutti::detail
