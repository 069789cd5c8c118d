// orders MS: handles orders for that much CPU time. Most of it goes to an inlined function.
#include <stdlib.h>
#include <time.h>

namespace shop {

struct Order {
	unsigned char text[4096];
	long price;

	unsigned checksum() const
	{
		unsigned sum = 1;

		for (unsigned char byte : text) sum = (sum * 31 + byte) % 65521; // slow
		return sum;
	}
};

template <typename Item> inline long charge(const Item &item)
{
	return item.checksum() ? item.price : 0; // calls checksum
}

__attribute__((noinline)) long handle(const Order &order)
{
	return charge(order) + 1; // calls charge
}

}

int main(int, char **argv)
{
	static shop::Order order;
	auto is_due = [&] { return clock() / (CLOCKS_PER_SEC / 1000) >= atol(argv[1]); };

	while (!is_due())
		for (int i = 0; i < 100; i++)
			order.price = shop::handle(order);
}
