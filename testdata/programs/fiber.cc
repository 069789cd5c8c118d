// Prints "ready", and then loops in a fiber of Boost.Context.
#include <boost/context/fiber.hpp>

#include "frames.h"

extern "C" __attribute__((noipa)) void forever()
{
	for (;;)
		STAY;
}

int main()
{
	boost::context::fiber([](boost::context::fiber &&caller) {
		say_ready();
		forever();
		return std::move(caller);
	}).resume();
}
