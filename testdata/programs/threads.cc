/*
 * Three threads that throw and catch, and then wait in three different ways.
 *
 *   threads         prints "ready" and waits for ever
 *   threads COUNT   ends once each thread has caught that many exceptions
 */
#include <condition_variable>
#include <mutex>
#include <stdexcept>
#include <string>
#include <thread>
#include <vector>

#include "frames.h"

namespace
{
std::mutex lock;
std::condition_variable changed, never;
int waiting;
}

namespace work
{
FRAME void fail(int levels)
{
	std::string cleaned_up(40, 'x');

	if (!levels)
		throw std::runtime_error(cleaned_up);
	fail(levels - 1);
}

FRAME void wait(int way)
{
	std::unique_lock<std::mutex> held(lock);

	waiting++;
	changed.notify_one();
	while (way == 0)
		never.wait(held);
	held.unlock();
	while (way == 1)
		std::this_thread::sleep_for(std::chrono::hours(1));
	for (;;)
		pause();
}

FRAME void run(int way, long count)
{
	for (long caught = 0; caught < (count ? count : 1);) {
		try {
			fail(way);
		} catch (const std::runtime_error &) {
			caught++;
		}
	}
	if (!count)
		wait(way);
	STAY;
}
}

int main(int argc, char **argv)
{
	long count = argc > 1 ? std::stol(argv[1]) : 0;
	std::vector<std::thread> threads;

	for (int way = 0; way < 3; way++)
		threads.emplace_back(work::run, way, count);
	if (!count) {
		std::unique_lock<std::mutex> held(lock);

		changed.wait(held, [] { return waiting == 3; });
		say_ready();
	}
	for (auto &thread : threads)
		thread.join();
}
