// An Asio server on each rank, which keeps answering while a long allreduce runs. A thread of the program plays the
// clients, and asks over loopback.
#include <tutti/asio.hpp>
#include <tutti/tutti.hpp>

#include <boost/asio/co_spawn.hpp>
#include <boost/asio/io_context.hpp>
#include <boost/asio/ip/tcp.hpp>
#include <boost/asio/read.hpp>
#include <boost/asio/redirect_error.hpp>
#include <boost/asio/use_awaitable.hpp>
#include <boost/asio/write.hpp>

#include <algorithm>
#include <chrono>
#include <cstdio>
#include <thread>
#include <vector>

namespace asio = boost::asio;
using asio::ip::tcp;
using Clock = std::chrono::steady_clock;
using Milliseconds = std::chrono::duration<double, std::milli>;

namespace {

enum class Status : char { idle, reducing, done };

/// Answers each byte from one client with the status, until it hangs up.
asio::awaitable<void> serve(tcp::acceptor& acceptor, const Status& status) {
    tcp::socket client = co_await acceptor.async_accept(asio::use_awaitable);
    for (boost::system::error_code error;;) {
        char question = 0;
        co_await asio::async_read(client, asio::buffer(&question, 1), asio::redirect_error(asio::use_awaitable, error));
        if (error) co_return;
        co_await asio::async_write(client, asio::buffer(&status, 1), asio::use_awaitable);
    }
}

asio::awaitable<void> reduce(tutti::ProcessSet world, std::vector<float>& data, Status& status) {
    co_await tutti::async_wait(world.barrier(), asio::use_awaitable);
    status = Status::reducing;
    co_await tutti::async_wait(world.allreduce(data), asio::use_awaitable);
    status = Status::done;
}

/// Asks every millisecond until the allreduce is done or the server is gone.
void keep_asking(const tcp::endpoint& server, int rank) {
    asio::io_context context;
    tcp::socket socket(context);
    boost::system::error_code error;
    int answers = 0;
    Milliseconds slowest{};
    for (Status status = Status::idle; status != Status::done; std::this_thread::sleep_for(Milliseconds(1))) {
        const auto start = Clock::now();
        if (!socket.is_open()) error = socket.connect(server, error);
        if (!error) asio::write(socket, asio::buffer("?", 1), error);
        if (!error) asio::read(socket, asio::buffer(&status, 1), error);
        if (error) return;
        if (status != Status::reducing) continue;
        ++answers;
        slowest = std::max<Milliseconds>(slowest, Clock::now() - start);
    }
    std::printf("rank %d answered %d times during the allreduce, within %.1f ms\n", rank, answers, slowest.count());
}

void rethrow(const std::exception_ptr& error) {
    if (error) std::rethrow_exception(error);
}

}  // namespace

int main() try {
    tutti::Runtime runtime;
    const tutti::ProcessSet world = runtime.world();
    std::vector<float> data(64 << 20, 1.0F);
    Status status = Status::idle;
    std::jthread client;  // outlives the server, whose end lets it go
    {
        asio::io_context context;
        tcp::acceptor acceptor(context, {asio::ip::address_v4::loopback(), 0});
        client = std::jthread(keep_asking, acceptor.local_endpoint(), world.rank());
        asio::co_spawn(context, serve(acceptor, status), rethrow);
        asio::co_spawn(context, reduce(world, data, status), rethrow);
        context.run();
    }
    client.join();
    std::printf("rank %d has the sum %g\n", world.rank(), static_cast<double>(data.back()));
    runtime.leave();
} catch (const std::exception& error) {
    std::fprintf(stderr, "%s\n", error.what());
    return 1;
}
